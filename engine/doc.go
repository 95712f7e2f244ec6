// Package engine runs language models on a [device.Device], and answers every
// fault of that device with the right tokens or a named error.
//
// [Open] parses a model, [Load] puts it on a device, and a [Session] is one
// context. [Session.Generate] streams a reply; a [Scheduler] runs many.
//
// A token's way from prompt to reply goes through these files in turn:
//
//	stream.go                  asks for the next token
//	scheduler.go               gives each stream its turn
//	launch.go                  chooses the stream's decode path, and its next rows
//	flight.go                  puts a session's rows into a pass
//	internal/pass/room.go      checks that they fit the window and the memory
//	internal/pass/plan.go      cuts them to the device's budget
//	internal/pass/pass.go      commits, waits, and checks the status and receipt
//	internal/pass/encode.go    cuts the forward pass into command buffers
//	internal/model/forward.go  is the forward pass, made of steps.go
//	internal/pass/experts.go   checks routers and slots, if experts are streamed
//	internal/pass/funnel.go    reads the picks: sentinel, row verdict, then range
//	accept.go                  turns the picks into tokens
//
// On one device with one KV mode, logits are the same bits whatever the decode
// path, prefill chunk, thread count or batch. A wrong but finite number, such as
// a flipped weight, is seen only under [Config.Audit].
package engine
