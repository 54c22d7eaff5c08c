'use strict'
// Pays each case of benches/src/round_trips.rs with @interledger/pay, in virtual time. Prints the round
// trips from its first Prepare until its last money is answered, or null if it did not complete.
const { randomBytes } = require('node:crypto')
const { json } = require('node:stream/consumers')
const clock = require('@sinonjs/fake-timers').install({ now: Date.now(), loopLimit: 1e6, toFake: ['Date', 'setTimeout', 'clearTimeout'] })
// Node waits at least a millisecond, and without that the library's pacing would never end.
global.setTimeout = (callback, delay, ...rest) => clock.setTimeout(callback, Math.max(delay, 1), ...rest)
const Pay = require('@interledger/pay')
const { StreamServer } = require('@interledger/stream-receiver')
const Packet = require('ilp-packet')

async function roundTrips (roundTrip, { assets: [sourceAsset, asset], price, rates, limit, goal, amount }) {
  const server = new StreamServer({ serverSecret: randomBytes(32), serverAddress: 'test.receiver' })
  const began = Date.now()
  let paidAt

  function answer (prepare) {
    if (BigInt(prepare.amount) > BigInt(limit)) {
      const details = { receivedAmount: prepare.amount, maximumAmount: limit }
      return Packet.errorToReject('test.connector', new Packet.Errors.AmountTooLargeError('', details))
    }
    const arrived = rates.reduce((sent, [times, over]) => sent * BigInt(times) / BigInt(over), BigInt(prepare.amount))
    if (arrived >= 2n ** 64n) {
      return Packet.errorToReject('test.connector', new Packet.Errors.AmountTooLargeError('', { receivedAmount: '2', maximumAmount: '1' }))
    }
    const money = server.createReply({ ...prepare, amount: String(arrived) })
    if (Packet.isIlpReply(money)) return Packet.serializeIlpReply(money)
    paidAt = Date.now()
    return Packet.serializeIlpReply(money.accept())
  }
  const plugin = {
    connect: async () => {},
    disconnect: async () => {},
    isConnected: () => true,
    async sendData (data) {
      await new Promise((resolve) => setTimeout(resolve, roundTrip))
      return answer(Packet.deserializeIlpPrepare(data))
    }
  }

  const { ilpAddress, sharedSecret } = server.generateCredentials({ asset })
  const prices = { [sourceAsset.code]: Number(price[0]), [asset.code]: Number(price[1]) }
  const destination = await Pay.setupPayment({ plugin, destinationAddress: ilpAddress, sharedSecret })
  const quote = await Pay.startQuote({ plugin, destination, sourceAsset, prices, slippage: 0.01, [goal]: amount })
  const { error } = await Pay.pay({ plugin, destination, quote })
  return error ? null : (paidAt - began) / roundTrip
}

async function main () {
  const { roundTrip, cases } = await json(process.stdin)
  const results = []
  for (const each of cases) {
    // The library refuses a payment by throwing a bare string.
    const result = roundTrips(roundTrip, each).catch((error) => { if (typeof error !== 'string') throw error })
    await clock.runAllAsync()
    results.push(await result ?? null)
  }
  process.stdout.write(JSON.stringify(results))
}

main()
