// Every Node that a check starts loads this first. It has Jest, Vitest and Mocha record their tests.
const fs = require('fs'), path = require('path')
const haste = JSON.parse(fs.readFileSync(`${__dirname}/haste.json`, 'utf8'))
const isNested = process.env.CYBERNETICS_NESTED || process.env.PYTEST_CURRENT_TEST
const script = fs.existsSync(process.argv[1] || '') ? fs.realpathSync(process.argv[1]) : ''
const given = option => process.argv.some(argument => argument.startsWith(option))

function record(titles, outcome, error) {
  const line = JSON.stringify([titles.join(' > '), outcome, String((error && error.stack) || error || '').slice(0, 2000)])
  if (!isNested || script.includes('/mocha/')) fs.appendFileSync(`${__dirname}/cases`, `${line}\n`)
}

function addArguments(...added) {
  process.env.CYBERNETICS_NESTED = '1'
  process.argv.splice(process.argv.includes('--') ? process.argv.indexOf('--') : process.argv.length, 0, ...added)
}

// Jest and Vitest write the same JSON.
function askForJson(option, ...others) {
  const report = `${__dirname}/${process.pid}.json`, root = process.cwd()
  const files = new Set(haste.only.map(name => name.split(' > ')[0]).filter(fs.existsSync))
  addArguments(...others, `${option}=${report}`, ...files)
  process.on('exit', () => {
    for (const file of fs.existsSync(report) ? JSON.parse(fs.readFileSync(report, 'utf8')).testResults : []) {
      const name = path.relative(root, file.name)
      if (file.status === 'failed' && !file.assertionResults.length) record([name], 'unloaded', file.message)
      for (const { ancestorTitles, title, status, failureMessages } of file.assertionResults) {
        const outcome = ['passed', 'failed'].includes(status) ? status : 'skipped'
        record([name, ...ancestorTitles.filter(Boolean), title], outcome, (failureMessages || [])[0])
      }
    }
  })
}

// Mocha calls this on its runner.
function mochaGlobalSetup() {
  const cases = new Map(), only = new Set(haste.only.map(name => name.replace(/ > /g, ' ')))
  const note = (test, outcome, error) => cases.set(test.id || test, [test.titlePath(), outcome, error])
  if (only.size && !given('--parallel')) this.grep({ test: title => only.has(title) })
  this.on('pass', test => note(test, 'passed')).on('pending', test => note(test, 'skipped'))
  this.on('fail', (failed, error) => {
    // A hook is no test. It fails the test that it ran for, and those that it kept from running.
    const test = failed.type === 'hook' ? failed.ctx && failed.ctx.currentTest : failed
    if (test && test.titlePath && test.parent) note(test, /^Uncaught error outside/.test(test.title) ? 'unloaded' : 'failed', error)
    if (failed.type === 'hook' && failed.parent.eachTest) {
      failed.parent.eachTest(other => other.state || other.pending || note(other, 'failed', error))
    }
  })
  process.on('exit', () => cases.forEach(each => record(...each)))
}

if (isNested || given('--outputFile') || given('--json') || given('--listTests')) {
  // The project reads this runner's report itself.
} else if (/\/jest(-cli)?\/bin\/jest\.js$/.test(script)) {
  askForJson('--outputFile', '--json')
} else if (script.endsWith('/vitest/vitest.mjs') && process.argv[2] !== 'bench') {
  const bail = haste.stops_early && !given('--bail') ? ['--bail=1'] : []
  askForJson('--outputFile.json', ...(given('--reporter') ? [] : ['--reporter=default']), '--reporter=json', ...bail)
} else if (/\/mocha\/bin\/_?mocha(\.js)?$/.test(script)) {
  addArguments('--require', __filename, ...(haste.stops_early ? ['--bail'] : []))
} else if (process.env.NODE_TEST_CONTEXT) {
  // Node's runner has a process for each file, and before version 22 no variable that chooses tests.
  const text = script && haste.only.length && fs.readFileSync(script, 'utf8')
  process.env.CYBERNETICS_NESTED = '1'
  const isWanted = name => script.endsWith(name) || text.includes(name.split(' > ').pop())
  if (text && require('worker_threads').isMainThread && !haste.only.some(isWanted)) process.exit(0)
}

module.exports = { haste, record, mochaGlobalSetup }
