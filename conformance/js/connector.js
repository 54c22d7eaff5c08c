'use strict'
// ilp-connector on loopback, with a spread of 0.5% and a limit of 0.01 USD a packet.
const { once } = require('node:events')
const { Writable } = require('node:stream')
const { createApp } = require('ilp-connector')
const MiddlewareManager = require('ilp-connector/dist/services/middleware-manager').default
const { deserializeIlpPrepare, deserializeIlpReply } = require('ilp-packet')
const BtpPlugin = require('ilp-plugin-btp')
const HttpPlugin = require('ilp-plugin-http')
const reduct = require('reduct')
const { keep, find } = require('./handles')
const { HOST, openTunnel } = require('./tunnel')

// The connector logs to stdout unless told otherwise. DEBUG=* shows the logs of every peer.
const nowhere = new Writable({ write: (chunk, encoding, done) => done() })
require('ilp-connector/dist/common/log').setOutputStream(process.env.DEBUG ? process.stderr : nowhere)

const TOKEN = 'conformance'
const services = reduct()
const app = createApp({
  ilpAddress: 'test.net',
  backend: 'one-to-one', // the default downloads its rates
  spread: 0.005,
  store: 'memory',
  adminApi: false,
  routeBroadcastEnabled: true, // this also loads the local routes; children get no broadcasts
  accounts: {}
}, services)
let started
let accountCount = 0

// The plugin has no host option, but hands `port` to listen(), which takes one.
const httpPlugin = (url) => new HttpPlugin({
  incoming: { port: { host: HOST, port: 0 }, staticToken: TOKEN },
  outgoing: { url, name: 'conformance', staticToken: TOKEN }
})

// Neither plugin says which port it was given.
async function portOf (plugin) {
  const server = plugin._httpServer ?? plugin._wss._server
  if (!server.listening) await once(server, 'listening')
  return server.address().port
}

// Notes the code with which the peer rejects each doubt query, whose data starts with its condition.
function noteQueries (plugin, queries) {
  const register = plugin.registerDataHandler.bind(plugin)
  plugin.registerDataHandler = (handler) => register(async (data) => {
    const [prepare, reply] = [deserializeIlpPrepare(data), await handler(data)]
    if (prepare.data.indexOf(prepare.executionCondition) === 0) queries.push(deserializeIlpReply(reply).code)
    return reply
  })
}

// A JavaScript peer's plugin for an account, connected.
async function openLink (account) {
  const { plugin: ready, port, tunnel, token = TOKEN, queries } = find(account)
  if (ready) return ready
  const plugin = tunnel
    ? httpPlugin(`http://${HOST}:${port}/ilp`)
    : new BtpPlugin({ server: `btp+ws://${HOST}:${port}`, btpToken: token })
  if (queries) noteQueries(plugin, queries)
  await plugin.connect()
  tunnel?.aim({ port: await portOf(plugin) })
  return plugin
}

const methods = {
  // On HTTP, the connector posts to `tunnel`.
  async account ({ transport, scale }) {
    await (started ??= app.listen())
    const id = `account${accountCount++}`
    const tunnel = transport === 'http' ? await openTunnel() : undefined
    await app.addPlugin(id, {
      relation: 'child',
      assetCode: 'USD',
      assetScale: scale,
      maxPacketAmount: String(10 ** (scale - 2)),
      rateLimit: { refillPeriod: 1000, refillCount: 1e6 },
      balance: { maximum: 'Infinity' },
      ...(tunnel
        ? { plugin: httpPlugin(`http://${HOST}:${tunnel.port}/ilp`) }
        : { plugin: 'ilp-plugin-mini-accounts', options: { wsOpts: { host: HOST, port: 0 } } })
    })
    const port = await portOf(app.getPlugin(id))
    return { account: keep({ id, port, tunnel }), port, token: TOKEN, tunnel: tunnel && keep(tunnel) }
  },

  // An account on another BTP connector, which listens on `port`.
  accountAt: ({ port, token }) => keep({ port, token }),

  // The replies to doubt queries, of a peer that is started after the first call.
  queries: ({ account }) => (find(account).queries ??= []),

  // The connector's own books: what the account has sent, less what it has received.
  balance ({ account }) {
    const { accounts } = services(MiddlewareManager).getMiddleware('balance').getStatus()
    return accounts[find(account).id].balance
  }
}

module.exports = { openLink, methods }
