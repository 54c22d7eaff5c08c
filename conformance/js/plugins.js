'use strict'
// The link plugins alone, facing one of our links with no connector in between.
const { once } = require('node:events')
const http2 = require('node:http2')
const BtpPlugin = require('ilp-plugin-btp')
const HttpPlugin = require('ilp-plugin-http')
const ildcp = require('ilp-protocol-ildcp')
const jwt = require('jsonwebtoken')
const { keep, find } = require('./handles')
const { HOST, openTunnel } = require('./tunnel')

const ACCOUNT = { clientAddress: 'test.node', assetCode: 'USD', assetScale: 2 }

const methods = {
  // ilp-plugin-http with JWTs, which sends to `tunnel` with HTTP/2. It listens with HTTP/1.1 alone,
  // so its own handler is also put behind Node's HTTP/2 server, on `port`.
  async jwtPlugin ({ incomingSecret, outgoingSecret, tls }) {
    const tunnel = await openTunnel()
    const origin = `${tls ? 'https' : 'http'}://${HOST}:${tunnel.port}`
    const plugin = new HttpPlugin({
      incoming: { port: { host: HOST, port: 0 }, jwtSecret: incomingSecret },
      outgoing: { url: `${origin}/ilp`, name: 'node', http2: true, jwtSecret: outgoingSecret }
    })
    await plugin.connect()
    // It has no option for whom to trust.
    plugin._getHttp2ClientForOrigin(origin)._http2Opts.ca = tls?.cert

    // The server takes HTTP/1.1 too where ALPN allows it, so that the client has a choice.
    const handler = plugin._app.callback()
    const server = tls ? http2.createSecureServer({ ...tls, allowHTTP1: true }, handler) : http2.createServer(handler)
    const versions = new Set()
    server.on('request', (request) => versions.add(request.httpVersion))
    await once(server.listen(0, HOST), 'listening')

    // There is no connector to answer ILDCP.
    const sendData = plugin.sendData.bind(plugin)
    plugin.sendData = (data) => data.includes('peer.config') ? ildcp.serializeIldcpResponse(ACCOUNT) : sendData(data)
    return { account: keep({ plugin, versions }), port: server.address().port, tunnel: keep(tunnel) }
  },

  versionsSeen: ({ account }) => [...find(account).versions],

  // Sends a packet with a token of the plugin's own JWT library, and gives the reply.
  async sendWithJwt ({ account, packet, secret, options }) {
    const { plugin } = find(account)
    plugin._outgoingAuth = { getToken: () => jwt.sign({}, secret, options) }
    return (await plugin.sendData(Buffer.from(packet, 'hex'))).toString('hex')
  },

  btpLogin: ({ url }) => new BtpPlugin({ server: url }).connect()
}

module.exports = { methods }
