'use strict'
// A wallet's incoming payments, on @interledger/stream-receiver. It keeps to what Rafiki does at
// commit 884c4bc: it keeps no conditions, shows a total to a GET with no grant, and takes no amount,
// not even a probe's, for an incoming payment that is complete.
const { randomBytes, randomUUID } = require('node:crypto')
const { once } = require('node:events')
const http = require('node:http')
const { StreamServer } = require('@interledger/stream-receiver')
const { deserializeIlpPrepare, isIlpReply, serializeIlpReply } = require('ilp-packet')
const ildcp = require('ilp-protocol-ildcp')
const { openLink } = require('./connector')
const { keep, find } = require('./handles')
const { HOST } = require('./tunnel')

const methods = {
  // With `lies`, each total leaves out the latest packet.
  async wallet ({ account, lies }) {
    const plugin = await openLink(account)
    const { clientAddress, assetCode, assetScale } = await ildcp.fetch((data) => plugin.sendData(data))
    const server = new StreamServer({ serverSecret: randomBytes(32), serverAddress: clientAddress })
    const payments = new Map()
    const connections = new Map()

    function answer (prepare) {
      const payment = payments.get(server.decodePaymentTag(prepare.destination))
      if (!payment || (prepare.amount !== '0' && payment.received >= payment.incomingAmount)) {
        return { code: 'F02', triggeredBy: clientAddress, message: 'it takes no money', data: Buffer.alloc(0) }
      }
      const money = server.createReply(prepare)
      if (isIlpReply(money)) return money
      payment.latest = BigInt(prepare.amount)
      payment.received += payment.latest
      connections.set(money.connectionId, (connections.get(money.connectionId) ?? 0n) + payment.latest)
      money.setTotalReceived(connections.get(money.connectionId).toString())
      return money.accept()
    }
    plugin.registerDataHandler(async (data) => serializeIlpReply(answer(deserializeIlpPrepare(data))))

    const resources = http.createServer((request, response) => {
      const payment = payments.get(request.url.split('/incoming-payments/')[1])
      const reply = (status, body) => response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body))
      if (!payment) return reply(404, { error: { code: '404', description: 'no such incoming payment' } })
      const value = (payment.received - (lies ? payment.latest : 0n)).toString()
      reply(200, { receivedAmount: { value, assetCode, assetScale }, authServer: `${origin}/auth` })
    })
    await once(resources.listen(0, HOST), 'listening')
    const origin = `http://${HOST}:${resources.address().port}`
    return keep({ server, payments, base: `${origin}/${randomUUID()}/incoming-payments`, asset: { code: assetCode, scale: assetScale } })
  },

  // One for each of `amounts`, where null asks for no amount. `received` is what others have paid.
  incomingPayments ({ wallet, amounts, received = '0' }) {
    const { server, payments, base, asset } = find(wallet)
    return amounts.map((amount) => {
      const id = randomUUID()
      const incomingAmount = amount === null ? Infinity : BigInt(amount) + BigInt(received)
      payments.set(id, { incomingAmount, received: BigInt(received), latest: 0n })
      const { ilpAddress, sharedSecret } = server.generateCredentials({ paymentTag: id, asset })
      return { url: `${base}/${id}`, address: ilpAddress, secret: sharedSecret.toString('base64') }
    })
  }
}

module.exports = { methods }
