'use strict'
// The two one-shot senders: @interledger/pay, which is Rafiki's, and ilp-protocol-spsp.
const Pay = require('@interledger/pay')
const ildcp = require('ilp-protocol-ildcp')
const spspClient = require('ilp-protocol-spsp')
const { openLink } = require('./connector')
const { resolve } = require('./spsp')

const methods = {
  // Quotes, and then pays a fixed `send` or `deliver`.
  async pay ({ account, spsp, send, deliver, applicationData }) {
    // The library's own SPSP client refuses any URL with a port.
    const { address, secret, verify } = await resolve({ spsp, receipts: true })
    const plugin = await openLink(account)
    const { assetCode, assetScale } = await ildcp.fetch((data) => plugin.sendData(data))
    const destination = await Pay.setupPayment({ plugin, destinationAddress: address, sharedSecret: secret })
    const sourceAsset = { code: assetCode, scale: assetScale }
    const quote = await Pay.startQuote({ plugin, destination, sourceAsset, amountToSend: send, amountToDeliver: deliver })
    // Rafiki closes after quoting, and then pays with the same credentials.
    await Pay.closeConnection(plugin, destination)
    const result = await Pay.pay({ plugin, destination, quote, appData: applicationData && Buffer.from(applicationData) })
    await Pay.closeConnection(plugin, destination)
    await plugin.disconnect()
    return {
      sent: result.amountSent,
      delivered: result.amountDelivered,
      receiptTotal: result.streamReceipt && verify(result.streamReceipt),
      error: result.error,
      applicationData: result.applicationData?.toString()
    }
  },

  async spspPay ({ account, spsp, send }) {
    const { totalSent } = await spspClient.pay(await openLink(account), { pointer: spsp, sourceAmount: send })
    return { sent: totalSent }
  }
}

module.exports = { methods }
