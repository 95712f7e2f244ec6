package engine

import "example.com/engine/mtl"

func Decode(cb mtl.CommandBuffer, logits mtl.Buffer) ([]float32, error) {
	cb.Commit()
	cb.WaitUntilCompleted()
	return logits.Contents(), nil
}
