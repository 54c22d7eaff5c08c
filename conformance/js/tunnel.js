'use strict'
// A loopback port that forwards to one named later. Two HTTP peers each need the other's port
// before they have their own. It can also add or remove TLS, as a proxy in front of a connector does.
const { once } = require('node:events')
const net = require('node:net')
const tls = require('node:tls')
const { keep, find } = require('./handles')

const HOST = '127.0.0.1'

// With `key` and `cert`, it takes TLS connections.
async function openTunnel ({ key, cert } = {}) {
  let aim
  const target = new Promise((resolve) => { aim = resolve })
  const server = (key ? tls : net).createServer({ key, cert, noDelay: true }, async (near) => {
    near.on('error', () => near.destroy())
    const { port, ca } = await target
    const far = (ca ? tls : net).connect({ host: HOST, port, ca }).setNoDelay()
    far.on('error', () => near.destroy())
    near.on('close', () => far.end())
    near.pipe(far).pipe(near)
  })
  await once(server.listen(0, HOST), 'listening')
  return { port: server.address().port, aim }
}

const methods = {
  async tunnel (certificate) {
    const tunnel = await openTunnel(certificate)
    return { tunnel: keep(tunnel), port: tunnel.port }
  },

  // With `ca`, the far side is TLS and its certificate is verified.
  aim: ({ tunnel, port, ca }) => find(tunnel).aim({ port, ca })
}

module.exports = { HOST, openTunnel, methods }
