package ledger

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"hash/fnv"
	"strconv"
)

const (
	// HeaderPrefix is how every ledger starts, whatever its version.
	HeaderPrefix = `{"format":"cutoff-ledger"`
	// header starts each Writer's part of a file, so files can be reopened and joined.
	header = HeaderPrefix + `,"version":1}`
	// continuesPrefix starts the header of each later piece of a rotated ledger.
	continuesPrefix = HeaderPrefix + `,"version":1,"continues":`
	eventPrefix     = `{"kind":`
)

var errNoHeader = errors.New("not a ledger by itself: it has events but no header, so join it to the file before it with cat")

// position is how far a Writer has come. The zero value is its start.
type position struct {
	// Writer is the [writerID] of its first event.
	Writer string `json:"writer"`
	Events int64  `json:"events"`
	Sum    uint32 `json:"checksum"`
	// Terms are those of the latest Open.
	Terms *Terms `json:"terms"`
}

// writerID names a Writer by the line of its first event, which has its time and terms.
func writerID(line []byte) string {
	hash := fnv.New64a()
	_, _ = hash.Write(bytes.TrimSpace(line)) // a hash never fails
	return strconv.FormatUint(hash.Sum64(), 16)
}

// continuation is the header of a piece whose events follow from.
func continuation(from position) []byte {
	fields, _ := json.Marshal(from) // it holds only strings and numbers
	line := append([]byte(continuesPrefix), fields...)
	return append(appendSum(line, crc32.Checksum(line, castagnoli)), '\n')
}

// parseHeader returns the position that the events after line follow.
func parseHeader(line []byte, begun bool) (position, error) {
	line = bytes.TrimPrefix(line, []byte("\ufeff"))
	_, _, whole := cutSum(line)
	var other struct{ Version json.Number }
	switch {
	case string(line) == header:
		return position{}, nil
	case bytes.HasPrefix(line, []byte(continuesPrefix)):
		return parseContinuation(line)
	case bytes.HasPrefix(line, []byte(HeaderPrefix)) && json.Unmarshal(line, &other) == nil && other.Version != "1":
		return position{}, fmt.Errorf("ledger version %q is unknown; this build reads version 1", other.Version)
	case begun:
		return position{}, errors.New("damaged event: it is cut short, or has no checksum")
	case whole && bytes.HasPrefix(line, []byte(eventPrefix)):
		return position{}, errNoHeader
	}
	return position{}, errors.New("not a ledger: want uncompressed UTF-8 whose first line is " + header)
}

func parseContinuation(line []byte) (position, error) {
	var parsed struct{ Continues position }
	text, sum, _ := cutSum(line)
	sound := bytes.Equal(sum, appendSum(nil, crc32.Checksum(text, castagnoli)))
	if !sound || json.Unmarshal(line, &parsed) != nil {
		return position{}, errors.New("damaged header: it is cut short, or its checksum is wrong")
	}
	return parsed.Continues, nil
}

// isTornHeader reports whether line is the start of a header, but not all of one.
func isTornHeader(line []byte) bool {
	_, _, whole := cutSum(line)
	return bytes.HasPrefix([]byte(continuesPrefix), line) || bytes.HasPrefix(line, []byte(continuesPrefix)) && !whole
}
