package record

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/schema"
)

// File is the record's name in its folder.
const File = "record.json"

const (
	format  = "cutoff-record"
	version = 2
	maxSize = 64 << 20
)

// ErrAltered means that a record is not as it was written.
var ErrAltered = errors.New("it was changed after it was written")

// Write stores the record in dir, with its format, version and digest filled in.
func (r *Record) Write(dir string) error {
	r.Format = format
	r.Version = cmp.Or(r.Version, version)
	data, err := json.Marshal(r)
	if err == nil {
		r.Digest, err = digest(data)
	}
	if err == nil {
		data, err = json.MarshalIndent(r, "", " ")
	}
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, File), []byte(text.PrintableJSON(string(data))+"\n"), 0o666)
}

// Read loads the record in dir. With [ErrAltered] it also returns what could be decoded.
func Read(dir string) (*Record, error) {
	path := filepath.Join(dir, File)
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(file, maxSize))
	err = errors.Join(err, file.Close())
	if err != nil {
		return nil, err
	}

	r := new(Record)
	err = json.Unmarshal(data, r)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("%s:%d: not a whole record: %w",
			path, 1+bytes.Count(data[:syntax.Offset], []byte("\n")), err)
	} else if r.Format != format {
		return nil, fmt.Errorf("%s: not a record: its format must be %q", path, format)
	} else if r.Version < 1 || r.Version > version {
		return nil, fmt.Errorf("%s: record version %d is unknown; this build reads versions 1 to %d",
			path, r.Version, version)
	}
	if sum, _ := digest(data); sum != r.Digest {
		return r, fmt.Errorf("%s: %w", path, ErrAltered)
	}
	return r, errors.Join(err, schema.VetRecord(path, data))
}

// Outdated returns an error if the record was written under rules that have changed since, so that
// its runs cannot be judged again.
func (r *Record) Outdated() error {
	if r.Version == version {
		return nil
	}
	return fmt.Errorf("it is a record of version %d, whose runs did not observe all that a pass now needs", r.Version)
}

// digest covers every field but itself, whatever the spacing and the order.
func digest(data []byte) (string, error) {
	var fields map[string]any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&fields); err != nil {
		return "", err
	}
	delete(fields, "digest")
	canonical, err := json.Marshal(fields)
	return fmt.Sprintf("%x", sha256.Sum256(canonical)), err
}

// Configuration is a short name for the record's inputs.
func (r *Record) Configuration() string {
	hash := sha256.New()
	for _, input := range r.Inputs {
		_, _ = fmt.Fprintf(hash, "%q%q", input.Name, input.Value)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:6])
}
