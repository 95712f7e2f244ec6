package llamaserver

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/sputter/sputter/faultinject/internal/interpose"
)

// A process is one run of llama-server.
type process struct {
	*interpose.Process
	link *link
	log  *serverLog
}

// start runs a server with some more variables in its environment. The end of ctx kills it.
func start(ctx context.Context, args, env []string, libraries ...interpose.Library) (_ *process, err error) {
	p := &process{link: newLink(), log: newServerLog()}
	p.Process, err = interpose.Start(ctx, interpose.Command{
		Args: args, Env: append(environment(), env...), Libraries: libraries, Serve: p.link.serve, Stdout: p.log, Stderr: p.log,
	})
	if err != nil {
		return nil, err
	}
	go func() {
		<-p.Done()
		p.link.first.Do(func() { close(p.link.lines) })
	}()
	return p, nil
}

// environment leaves out the server's settings, which a scenario could not record.
func environment() []string {
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "LLAMA_") })
	// With a backtrace, an abort would start a debugger.
	return append(env, "GGML_NO_BACKTRACE=1")
}

// stop kills the server, and returns once it has gone.
func (p *process) stop() {
	p.Kill()
	for range p.link.lines {
		// The link is served until its last line is taken.
	}
	<-p.Done()
}

// shellSignal is what a script adds to the number of the signal that ended its
// program, to make its own exit status.
const shellSignal = 128

// ending waits for the server to end, and says how it did.
func (p *process) ending() (text string, crashed bool) {
	ending, err := p.Wait()
	if err != nil {
		return err.Error(), false
	}
	return fmt.Sprintf("llama-server %v; %s", ending, p.log.ending()), ending.Status > shellSignal
}

// unfit is an error if the interposer ended the server, which is no crash of the server's.
func (p *process) unfit() error {
	if why := p.link.broken.Load(); why != nil {
		return fmt.Errorf("sputter cannot drive this llama-server: %s. Name a build such as 9222 with --server-bin, "+
			"or test this one at the GPU's API: sputter replay -- llama-server -m {model} --port {port}", *why)
	}
	return nil
}
