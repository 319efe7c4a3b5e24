package text

import (
	"errors"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decoded reads r as UTF-8, or as its byte-order mark says.
func Decoded(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// ReadFile gives the start of a regular file, decoded.
func ReadFile(path string, limit int64) ([]byte, error) {
	// Opening a pipe would block.
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, ErrNotRegular
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(Decoded(file), limit))
	return data, errors.Join(err, file.Close())
}

// ErrNotRegular refuses a folder, a pipe or a device.
var ErrNotRegular = errors.New("not a regular file")
