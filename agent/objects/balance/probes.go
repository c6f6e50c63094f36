package balance

// AwaitProbeOption, on a health check, keeps connections from a backend until that has answered its first probe.
const AwaitProbeOption = "kiln-await-probe"
