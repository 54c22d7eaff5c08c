'use strict'
// @interledger/stream-receiver, the receiver inside Rafiki, behind an SPSP endpoint.
const { randomBytes } = require('node:crypto')
const { StreamServer } = require('@interledger/stream-receiver')
const { deserializeIlpPrepare, isIlpReply, serializeIlpReply } = require('ilp-packet')
const ildcp = require('ilp-protocol-ildcp')
const { openLink } = require('./connector')
const { keep } = require('./handles')
const { serveSpsp } = require('./spsp')

function serveCredentials (server, asset) {
  return serveSpsp((paymentTag, receiptSetup) => {
    const { ilpAddress, sharedSecret } = server.generateCredentials({ paymentTag, receiptSetup, asset })
    return { address: ilpAddress, secret: sharedSecret }
  })
}

const methods = {
  // With `refusal`, it declines all money for that reason.
  async statelessReceiver ({ account, refusal }) {
    const plugin = await openLink(account)
    const { clientAddress, assetCode, assetScale } = await ildcp.fetch((data) => plugin.sendData(data))
    const server = new StreamServer({ serverSecret: randomBytes(32), serverAddress: clientAddress })
    const packets = []
    const totals = new Map() // a receipt needs a running total, which the library leaves to us

    function answer (prepare) {
      const money = server.createReply(prepare)
      if (isIlpReply(money)) return money
      if (refusal) return money.finalDecline(refusal)
      const data = money.dataFrames?.map((frame) => frame.data.toString()).join('')
      packets.push({ amount: prepare.amount, tag: money.paymentTag, data })
      totals.set(money.connectionId, (totals.get(money.connectionId) ?? 0n) + BigInt(prepare.amount))
      money.setTotalReceived(totals.get(money.connectionId).toString())
      return money.accept()
    }
    plugin.registerDataHandler(async (data) => serializeIlpReply(answer(deserializeIlpPrepare(data))))
    return { receiver: keep({ packets }), spsp: await serveCredentials(server, { code: assetCode, scale: assetScale }) }
  },

  // Only issues credentials, for a receiver elsewhere that has the same secret.
  statelessIssuer ({ secret, address, asset }) {
    return serveCredentials(new StreamServer({ serverSecret: Buffer.from(secret, 'base64'), serverAddress: address }), asset)
  }
}

module.exports = { methods }
