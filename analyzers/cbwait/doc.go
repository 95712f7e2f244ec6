// Package cbwait defines an analyzer that reports waits on Metal command
// buffers whose outcome is never acted on.
//
// waitUntilCompleted returns normally when the GPU fails, and the output
// buffers then hold zeros or stale data:
//
//	cb.Commit()
//	cb.WaitUntilCompleted() // unchecked-wait
//	return logits.Contents(), nil
//
// After a wait, every path must learn that buffer's outcome before it reads
// results or reports success, and a failure must leave by a different way:
//
//	cb.WaitUntilCompleted()
//	if cb.Status() != mtl.CommandBufferStatusCompleted {
//		return nil, fmt.Errorf("decode: %w", cb.Err())
//	}
//	return logits.Contents(), nil
//
// The analyzer does not match shapes of code. It supposes that the command
// buffer failed, so that its status is Error and its error is not nil, and
// follows the function from the wait to each of its exits. A path that ends as
// it would have after a success is a finding. Facts carry what wrappers and
// helpers do from one package to the next.
//
// docs/gate.md describes the rules, the flags, suppression and baselines.
package cbwait

// Under internal, a package does each step: waits finds the waits, naming names the
// buffer, paths walks the paths and fix suggests the fix. All read code through ir.
