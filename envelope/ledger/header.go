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
	// version is the one that is written. All from 1 are read, and a file may have parts of each.
	version = 2
	// A header starts each Writer's part of a file, so files can be reopened and joined.
	// That of a later piece of a rotated ledger has continuesKey.
	continuesKey = `,"continues":`
	eventPrefix  = `{"kind":`
)

var header = headerStart(version) + "}"

func headerStart(version int) string { return HeaderPrefix + `,"version":` + strconv.Itoa(version) }

var errNoHeader = errors.New("not a ledger by itself: it has events but no header, " +
	"so join it to the file before it with cat")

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
	line := append([]byte(headerStart(version)+continuesKey), fields...)
	return append(appendSum(line, crc32.Checksum(line, castagnoli)), '\n')
}

// parseHeader returns the position that the events after line follow, and their version.
func parseHeader(line []byte, begun bool) (position, int, error) {
	line = bytes.TrimPrefix(line, []byte("\ufeff"))
	for v := 1; v <= version; v++ {
		rest, matches := bytes.CutPrefix(line, []byte(headerStart(v)))
		if matches && string(rest) == "}" {
			return position{}, v, nil
		}
		if matches && bytes.HasPrefix(rest, []byte(continuesKey)) {
			from, err := parseContinuation(line)
			return from, v, err
		}
	}
	return position{}, 0, whyNoHeader(line, begun)
}

func whyNoHeader(line []byte, begun bool) error {
	var other struct{ Version json.Number }
	if bytes.HasPrefix(line, []byte(HeaderPrefix)) && json.Unmarshal(line, &other) == nil {
		v, err := other.Version.Int64()
		if err != nil || v < 1 || v > version {
			return fmt.Errorf("ledger version %q is unknown; this build reads versions 1 to %d", other.Version, version)
		}
	}
	_, _, whole := cutSum(line)
	switch {
	case begun:
		return errors.New("damaged event: it is cut short, or has no checksum")
	case whole && bytes.HasPrefix(line, []byte(eventPrefix)):
		return errNoHeader
	}
	return errors.New("not a ledger: want uncompressed UTF-8 whose first line is " + header)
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
	for v := 1; v <= version; v++ {
		start := []byte(headerStart(v) + continuesKey)
		if bytes.HasPrefix(start, line) || bytes.HasPrefix(line, start) && !whole {
			return true
		}
	}
	return false
}
