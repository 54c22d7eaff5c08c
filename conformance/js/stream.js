'use strict'
// ilp-protocol-stream as client and as server, one call at a time.
const { EventEmitter, on, once } = require('node:events')
const { deserializeIlpPrepare, Type } = require('ilp-packet')
const { Connection, createConnection, createServer } = require('ilp-protocol-stream')
const { openLink } = require('./connector')
const { keep, find } = require('./handles')
const pattern = require('./pattern')
const { resolve, serveSpsp } = require('./spsp')

const NO_LIMIT = '18446744073709551615'

// Reads a stream from its first byte.
function watchStream (stream, connection, receiveMax = NO_LIMIT) {
  const watched = { stream, connection, chunks: [], length: 0, changes: new EventEmitter() }
  const changed = () => watched.changes.emit('change')
  const fail = (error) => { watched.error ??= error; changed() }
  stream.setReceiveMax(receiveMax)
  stream.on('data', (chunk) => { watched.chunks.push(chunk); watched.length += chunk.length; changed() })
  stream.on('end', () => { watched.ended = true; changed() })
  stream.on('error', fail)
  connection.on('error', fail)
  return keep(watched)
}

async function until (watched, condition) {
  while (!condition()) {
    if (watched.error) throw watched.error
    await once(watched.changes, 'change')
  }
}

function watchConnection (connection, extras) {
  const arrivals = new EventEmitter()
  const watched = { connection, streams: on(arrivals, 'stream'), ...extras }
  watched.closed = new Promise((done) => connection.once('close', done))
  connection.setMaxListeners(0)
  connection.on('error', (error) => { watched.error ??= error.message })
  connection.on('stream', (stream) => arrivals.emit('stream', watchStream(stream, connection, watched.receiveMax)))
  return keep(watched)
}

const next = async (queue) => (await queue.next()).value[0]

// Notes each packet with money, as the library's shouldFulfill is told of it.
const noteIn = (packets) => async (amount, id, tag) => {
  packets.push({ amount: amount.toString(), id: id.toString('hex'), tag })
}

// The Prepares with money that leave through `plugin` and are fulfilled.
function recordPayments (plugin) {
  const paid = []
  const sendData = plugin.sendData.bind(plugin)
  plugin.sendData = async (data) => {
    const [prepare, reply] = [deserializeIlpPrepare(data), await sendData(data)]
    if (prepare.amount !== '0' && reply[0] === Type.TYPE_ILP_FULFILL) paid.push(prepare)
    return reply
  }
  return paid
}

const methods = {
  async streamServer ({ account, receiveMax, declineEvery }) {
    const packets = []
    let offered = 0
    async function shouldFulfill (...packet) {
      if (++offered % declineEvery === 0) throw new Error('declined')
      await noteIn(packets)(...packet)
    }
    const server = await createServer({ plugin: await openLink(account), shouldFulfill })
    const arrivals = new EventEmitter()
    server.on('connection', (connection) => arrivals.emit('connection', watchConnection(connection, { receiveMax })))
    const spsp = await serveSpsp((connectionTag, receipts) => {
      const options = { connectionTag, receiptNonce: receipts?.nonce, receiptSecret: receipts?.secret }
      const { destinationAccount, sharedSecret } = server.generateAddressAndSecret(options)
      return { address: destinationAccount, secret: sharedSecret }
    })
    return { receiver: keep({ packets, connections: on(arrivals, 'connection') }), spsp }
  },

  acceptConnection: ({ receiver }) => next(find(receiver).connections),

  async connect ({ account, ...destination }) {
    const { address, secret, verify } = await resolve(destination)
    const plugin = await openLink(account)
    const paid = recordPayments(plugin)
    const connection = await createConnection({ plugin, destinationAccount: address, sharedSecret: secret })
    return watchConnection(connection, { secret, paid, verify })
  },

  packets: ({ receiver }) => find(receiver).packets,

  // Shows the packets that a client has paid to a server's end of its connection.
  async idsOfSentPackets ({ connection }) {
    const { secret, paid } = find(connection)
    const packets = []
    const twin = await Connection.build({ sharedSecret: secret, isServer: true, shouldFulfill: noteIn(packets) })
    twin.on('stream', (stream) => stream.setReceiveMax(NO_LIMIT))
    // They never crossed the connector, so they are given an amount that meets any minimum.
    for (const prepare of paid) await twin.handlePrepare({ ...prepare, amount: '1000000000' })
    return packets.map((packet) => packet.id)
  },

  openStream ({ connection: handle }) {
    const { connection } = find(handle)
    return watchStream(connection.createStream(), connection)
  },

  acceptStream: ({ connection }) => next(find(connection).streams),

  // Sends money and patterned bytes. The library calls a write done once it is in a packet.
  async send ({ stream: handle, amount, seed, length }) {
    const { stream } = find(handle)
    const written = length > 0 && new Promise((done) => stream.write(pattern(seed, length), done))
    await Promise.all([stream.sendTotal(amount), written])
  },

  // Waits for `length` bytes, and checks each of them.
  async receive ({ stream, seed, length }) {
    const watched = find(stream)
    await until(watched, () => watched.length >= length || watched.ended)
    if (!Buffer.concat(watched.chunks.splice(0)).equals(pattern(seed, length))) {
      throw new Error(`the ${watched.length} bytes that arrived are not the ${length} that were sent`)
    }
  },

  setLimits ({ stream: handle, sendMax, receiveMax }) {
    if (sendMax) find(handle).stream.setSendMax(sendMax)
    if (receiveMax) find(handle).stream.setReceiveMax(receiveMax)
  },

  endStream ({ stream }) {
    find(stream).stream.end()
  },

  abortStream ({ stream, reason }) {
    find(stream).stream.destroy(new Error(reason))
  },

  async streamEnded ({ stream: handle }) {
    const watched = find(handle)
    await until(watched, () => watched.ended || watched.error)
    return { sent: watched.stream.totalSent, received: watched.stream.totalReceived, error: watched.error?.message }
  },

  receiptTotal: ({ connection, stream }) => find(connection).verify(find(stream).stream.receipt),

  endConnection: ({ connection }) => find(connection).connection.end(),

  async connectionClosed ({ connection: handle }) {
    await find(handle).closed
    const { connection, error } = find(handle)
    return { sent: connection.totalSent, delivered: connection.totalDelivered, received: connection.totalReceived, error }
  }
}

module.exports = { methods }
