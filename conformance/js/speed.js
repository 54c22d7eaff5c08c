'use strict'
// Times the JavaScript packages in one process, over a link that is a function call with a packet
// limit. Prints wall nanoseconds a packet as JSON, for the table in docs/performance.md.
const assert = require('node:assert/strict')
const { randomBytes } = require('node:crypto')
const { json } = require('node:stream/consumers')
const Pay = require('@interledger/pay')
const { StreamServer } = require('@interledger/stream-receiver')
const Packet = require('ilp-packet')
const ildcp = require('ilp-protocol-ildcp')
const { createConnection, createServer } = require('ilp-protocol-stream')

const PACKET_AMOUNT = 1000
const CHUNK_LEN = 32500
const asset = { code: 'USD', scale: 9 }

function plugin (clientAddress, forward) {
  return {
    connect: async () => {},
    disconnect: async () => {},
    isConnected: () => true,
    registerDataHandler (handler) { this.handler = handler },
    deregisterDataHandler () {},
    async sendData (data) {
      const { destination, amount } = Packet.deserializeIlpPrepare(data)
      if (destination === 'peer.config') {
        return ildcp.serializeIldcpResponse({ clientAddress, assetCode: asset.code, assetScale: asset.scale })
      }
      if (Number(amount) <= PACKET_AMOUNT) return forward(data)
      const details = { receivedAmount: amount, maximumAmount: String(PACKET_AMOUNT) }
      return Packet.errorToReject('test.connector', new Packet.Errors.AmountTooLargeError('', details))
    }
  }
}

async function nanosEach (count, work) {
  const start = process.hrtime.bigint()
  await work()
  return Number(process.hrtime.bigint() - start) / count
}

async function timeStream (packets) {
  const near = plugin('test.sender', (data) => far.handler(data))
  const far = plugin('test.receiver', (data) => near.handler(data))
  const server = await createServer({ plugin: far })
  const allRead = new Promise((resolve) => server.on('connection', (connection) => connection.on('stream', (stream) => {
    let left = packets * CHUNK_LEN
    stream.setReceiveMax(Infinity)
    stream.on('data', (chunk) => (left -= chunk.length) || resolve())
  })))
  const connection = await createConnection({ plugin: near, ...server.generateAddressAndSecret() })
  const outgoing = connection.createStream()
  const stream = await nanosEach(packets, () => outgoing.sendTotal(packets * PACKET_AMOUNT))
  assert.equal(connection.totalDelivered, String(packets * PACKET_AMOUNT))
  const payload = Buffer.alloc(packets * CHUNK_LEN)
  const data = await nanosEach(packets, () => {
    outgoing.write(payload)
    return allRead
  })
  return { stream, data }
}

async function timePay (packets) {
  const server = new StreamServer({ serverSecret: randomBytes(32), serverAddress: 'test.receiver' })
  let withMoney
  const answer = (data) => {
    const money = server.createReply(Packet.deserializeIlpPrepare(data))
    if (Packet.isIlpReply(money)) return Packet.serializeIlpReply(money)
    withMoney = data
    return Packet.serializeIlpReply(money.accept())
  }
  const { ilpAddress, sharedSecret } = server.generateCredentials({ paymentTag: 'invoice-1234', asset })
  const link = plugin('test.sender', answer)
  const destination = await Pay.setupPayment({ plugin: link, destinationAddress: ilpAddress, sharedSecret })
  const quote = await Pay.startQuote({ plugin: link, destination, amountToSend: packets * PACKET_AMOUNT, sourceAsset: asset })
  const pay = await nanosEach(packets, async () => {
    const { amountDelivered } = await Pay.pay({ plugin: link, destination, quote })
    assert.equal(amountDelivered, BigInt(packets * PACKET_AMOUNT))
  })
  const receiver = await nanosEach(20 * packets, () => {
    for (let count = 0; count < 20 * packets; count++) assert.equal(answer(withMoney)[0], Packet.Type.TYPE_ILP_FULFILL)
  })
  return { pay, receiver }
}

async function main () {
  const packets = await json(process.stdin)
  const figures = { ...await timeStream(packets), ...await timePay(packets) }
  process.stdout.write(JSON.stringify(figures), () => process.exit(0))
}

main()
