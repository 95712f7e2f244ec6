package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sputter/sputter/engine"
)

// chunk is the length of a context. As in llama-perplexity, each starts afresh,
// and only predictions from its second half are scored.
const chunk = 512

// comparePerplexity writes a row of the table, and fails if the two differ by over 1%.
func (o *options) comparePerplexity(ctx context.Context, model *engine.Model, contexts [][]int32, table io.Writer) error {
	ours, err := perplexity(ctx, model, contexts)
	if err != nil {
		return err
	}
	theirs, err := o.llamaPerplexity(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(table, "perplexity\t%.3f\t%.3f\t%.4f\t\n", ours, theirs, ours/theirs)
	if !(math.Abs(ours/theirs-1) <= 0.01) {
		return errors.New("the perplexities differ by over 1%: if the text has special tokens, remove them, since llama.cpp reads them as plain text")
	}
	return nil
}

// contexts cuts the text as llama-perplexity does.
func (o *options) contexts(file *engine.File) ([][]int32, error) {
	if info, err := os.Stat(o.Text); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file, and both programs must read it", o.Text)
	}
	data, err := os.ReadFile(o.Text)
	if err != nil {
		return nil, err
	}
	if !utf8.Valid(data) {
		return nil, fmt.Errorf("%s is not UTF-8", o.Text)
	}
	text := strings.TrimSuffix(string(data), "\n")
	ids, err := file.Prompt(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.Text, err)
	}
	if len(ids)/chunk <= o.Chunks {
		return nil, fmt.Errorf("%s has %d tokens: --chunks %d needs %d for each, and %[4]d more to keep llama.cpp running", o.Text, len(ids), o.Chunks, chunk)
	}
	bos := ids[:len(ids)-len(file.Tokenize(text))] // empty if the model has none
	var all [][]int32
	for part := range slices.Chunk(ids[:o.Chunks*chunk], chunk) {
		all = append(all, slices.Concat(bos, part[len(bos):]))
	}
	return all, nil
}

// llamaPerplexity sets llama.cpp going on the whole text, and stops it once it
// has given the running figure for the last context wanted. Its final estimate
// will not do: it prints from a thread that it does not wait for when it exits,
// so on a busy machine its last lines are often lost.
func (o *options) llamaPerplexity(ctx context.Context) (float64, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// A batch of one context gives each its own row: the offset, then the figure.
	cmd := o.llama(ctx, o.LlamaPerplexity, "-f", o.Text, "-c", chunk, "-b", chunk, "--ppl-output-type", 1, "--no-escape")
	var log bytes.Buffer
	cmd.Stderr = &log
	out, err := cmd.StdoutPipe()
	if err != nil {
		return 0, err
	}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	last := strconv.Itoa((o.Chunks - 1) * chunk)
	for rows := bufio.NewScanner(out); rows.Scan(); {
		if row := strings.Fields(rows.Text()); len(row) > 1 && row[0] == last {
			stop()
			out.Close()
			_ = cmd.Wait() // it says that the program was stopped
			return strconv.ParseFloat(row[1], 64)
		}
	}
	if err := cmd.Wait(); err != nil {
		return 0, fmt.Errorf("%s: %w%s", o.LlamaPerplexity, err, lastWords(log.Bytes()))
	}
	return 0, fmt.Errorf("%s printed no figure for context %d (is it llama-perplexity?)%s", o.LlamaPerplexity, o.Chunks, lastWords(log.Bytes()))
}

func perplexity(ctx context.Context, model *engine.Model, contexts [][]int32) (float64, error) {
	loss := 0.0
	for _, ids := range contexts {
		partLoss, err := secondHalfLoss(ctx, model, ids)
		if err != nil {
			return 0, err
		}
		loss += partLoss
	}
	return math.Exp(loss / float64(len(contexts)*(chunk/2-1))), nil
}

// secondHalfLoss sums the negative log likelihoods.
func secondHalfLoss(ctx context.Context, model *engine.Model, ids []int32) (float64, error) {
	session, err := model.NewSession(chunk)
	if err != nil {
		return 0, err
	}
	defer session.Close()
	if _, err := session.Prefill(ctx, ids[:chunk/2]); err != nil {
		return 0, err
	}
	loss := 0.0
	for window := range slices.Chunk(ids[chunk/2:chunk-1], engine.MaxVerify) {
		next := ids[session.Len()+1:]
		if _, err := session.Verify(ctx, window); err != nil {
			return 0, err
		}
		rows, err := session.Logits()
		if err != nil {
			return 0, err
		}
		for i, row := range rows {
			total := 0.0
			for _, logit := range row {
				total += math.Exp(float64(logit - row[next[i]]))
			}
			loss += math.Log(total)
		}
	}
	return loss, nil
}
