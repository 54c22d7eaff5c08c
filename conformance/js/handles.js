'use strict'
// Objects stay in this process, and the tests refer to them by number.
const objects = []

module.exports = {
  keep: (object) => objects.push(object) - 1,
  find: (handle) => objects[handle]
}
