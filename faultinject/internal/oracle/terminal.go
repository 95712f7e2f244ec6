package oracle

// Every stream has exactly one ending, which names the cause. Only the client that
// reads the wire can see that, so the target observes it.
func init() { define(120, "terminal", func(*judgement) {}) }
