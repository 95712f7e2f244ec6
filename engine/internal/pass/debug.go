package pass

import (
	"errors"
	"fmt"
	"log/slog"
	"math"

	"github.com/sputter/sputter/engine/device"
	"github.com/sputter/sputter/engine/internal/model"
	"github.com/sputter/sputter/engine/internal/sample"
)

// debug logs how the command buffer in flight ended, and what it left. It only
// inspects, so it may follow a failure, but not a command buffer still running.
func (p *Pass) debug(outcome error) {
	logger := p.model.config.Debug
	status := device.StatusCompleted.String()
	_, failed := errors.AsType[*device.Error](outcome)
	running := errors.Is(outcome, device.ErrTimeout) || errors.Is(outcome, ErrPanic)
	if failed {
		status = device.StatusError.String()
	} else if running {
		status = "not ended"
	}
	attrs := []any{"label", p.label.String(), "status", status}
	if outcome != nil {
		attrs = append(attrs, "error", outcome)
	}
	logger.Info("command buffer", attrs...)
	if running || p.next == (cursor{}) {
		return
	}

	hidden, layer := p.activations().Hidden, p.next.layer-1
	if p.next.routed {
		layer = p.next.layer
	} else if p.encoded() {
		layer = p.model.spec.Layers - 1
	}
	for output := range p.outputs {
		span := p.spanOf(output)
		attrs := []any{
			"session", span.Session, "position", span.Pos, "layer", layer,
			summarise("hidden", hidden.Slice(hidden.Rows-p.outputs+output, 1)),
		}
		if p.encoded() {
			attrs = append(attrs, summarise("logits", p.frame.logitsView().Slice(output, 1)))
		}
		logger.Info("row", attrs...)
	}
}

// summarise describes one row. Its minimum and maximum leave out NaN.
func summarise(name string, view device.View) slog.Attr {
	row := make([]float32, view.Cols)
	if err := view.Buffer.Inspect(view.Offset, model.Bytes(row)); err != nil {
		return slog.Any(name, err)
	}
	low, high := float32(math.Inf(1)), float32(math.Inf(-1))
	nans, zeros := 0, 0
	for _, x := range row {
		if math.IsNaN(float64(x)) {
			nans++
			continue
		}
		low, high = min(low, x), max(high, x)
		if x == 0 {
			zeros++
		}
	}
	attrs := []any{"min", short(low), "max", short(high), "nan", nans, "zero", zeros}
	for rank, lane := range sample.Top(row, 2) {
		attrs = append(attrs, [...]string{"top1", "top2"}[rank], fmt.Sprintf("%d:%s", lane, short(row[lane])))
	}
	return slog.Group(name, attrs...)
}

func short(x float32) string { return fmt.Sprintf("%.6g", x) }
