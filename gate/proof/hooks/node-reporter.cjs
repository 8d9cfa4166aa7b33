// Records the tests of Node's own runner.
const path = require('path')
const { haste, record } = require('./node.cjs')

module.exports = async function* (events) {
  const titles = [], errors = {}
  let lastDepth = 0
  record([], 'started') // so that a run of no tests is told from a run with no report
  for await (const { type, data } of events) {
    if (type === 'test:stderr') errors[data.file] = ((errors[data.file] || '') + data.message).slice(-2000)
    if (type === 'test:start') titles.splice(data.nesting, Infinity, data.name)
    if (type !== 'test:pass' && type !== 'test:fail') continue
    const { error, type: kind } = data.details, isParent = lastDepth > data.nesting
    const isFile = path.resolve(data.name) === data.file
    // A file's whole path differs from view to view.
    const name = isFile ? [path.basename(data.name)] : [...titles.slice(0, data.nesting), data.name]
    lastDepth = data.nesting
    if (data.skip !== undefined || data.todo !== undefined) {
      if (!isParent) record(name, 'skipped')
    } else if (!error) {
      if (!isParent && !(isFile && haste.only.length && !haste.only.includes(name[0]))) record(name, 'passed')
    } else if (error.failureType !== 'subtestsFailed') {
      const isUnloaded = isFile || (kind === 'suite' && !isParent)
      record(name, isUnloaded ? 'unloaded' : 'failed', (isFile && errors[data.file]) || error.cause || error)
      if (haste.stops_early && !process.env.CYBERNETICS_NESTED) process.exit(1)
    }
  }
}
