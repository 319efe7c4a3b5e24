package ledger

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
)

// piece is a header and the events up to the next.
type piece struct {
	reader
	from position
	// continues is set on all but a Writer's first piece.
	continues bool
}

// split finds a ledger's pieces. It leaves any damage for their readers to report.
func split(source Source) ([]*piece, error) {
	var pieces []*piece
	var start, offset int64
	current := &piece{}
	cut := func(end int64) {
		section := io.NewSectionReader(source.Data, start, end-start)
		current.name = source.Name
		current.lines = bufio.NewReaderSize(section, int(min(end-start+1, maxLine)))
		pieces = append(pieces, current)
	}
	lines := bufio.NewReaderSize(io.NewSectionReader(source.Data, 0, source.Size), maxLine)
	for number := 0; ; number++ {
		line, err := lines.ReadSlice('\n')
		if errors.Is(err, io.EOF) || errors.Is(err, bufio.ErrBufferFull) {
			cut(source.Size)
			return pieces, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", source.Name, number+1, err)
		}
		isHeader := bytes.Contains(line[:min(len(line), len(header))], []byte(HeaderPrefix))
		if isHeader && number > 0 {
			cut(offset)
			start = offset
			current = &piece{reader: reader{line: number}}
		}
		if isHeader {
			current.from, _, _ = parseHeader(bytes.TrimSpace(line), false)
			current.continues = current.from.Writer != ""
		} else if current.from.Writer == "" && bytes.HasPrefix(line, []byte(eventPrefix)) {
			current.from.Writer = writerID(line)
		}
		offset += int64(len(line))
	}
}

// gather puts each Writer's pieces in order, in one part.
func gather(pieces []*piece) ([]*part, error) {
	var parts []*part
	byWriter := map[string][]*part{}
	begin := func(first *piece) {
		p := &part{pieces: []*piece{first}, intakes: map[string]Entry{}}
		parts = append(parts, p)
		byWriter[first.from.Writer] = append(byWriter[first.from.Writer], p)
	}
	var later []*piece
	for _, piece := range pieces {
		if piece.continues {
			later = append(later, piece)
		} else {
			begin(piece)
		}
	}
	slices.SortStableFunc(later, func(a, b *piece) int { return cmp.Compare(a.from.Events, b.from.Events) })
	for _, piece := range later {
		switch found := byWriter[piece.from.Writer]; len(found) {
		case 0:
			begin(piece)
		case 1:
			found[0].pieces = append(found[0].pieces, piece)
		default:
			a := found[0].pieces[0].name
			b := found[1].pieces[0].name
			return nil, fmt.Errorf("%s could continue %s or %s, which begin alike: leave one out", piece.name, a, b)
		}
	}
	return parts, nil
}

var errOtherHistory = errors.New("it does not follow from the file before it: leave out the ledger of another run")

// advance reads the part's next event into head, passing over those that a piece repeats.
func (p *part) advance() error {
	for {
		if p.reader == nil {
			if err := p.nextPiece(); err != nil {
				return err
			}
		}
		found, err := p.next(&p.head)
		switch {
		case err != nil:
			return err
		case !found && len(p.pieces) == 0:
			p.ended = true
			return nil
		case !found:
			p.reader = nil
		case p.events > p.seen:
			p.seen = p.events
			p.seenSum = p.sum
			return nil
		case p.events == p.seen && p.sum != p.seenSum:
			return p.fault(errOtherHistory)
		}
	}
}

func (p *part) nextPiece() error {
	next := p.pieces[0]
	p.reader = &next.reader
	p.pieces = p.pieces[1:]
	if next.from.Events == p.seen && next.from.Sum != p.seenSum {
		return fmt.Errorf("%s:%d: %w", p.name, p.line+1, errOtherHistory)
	}
	if next.from.Events > p.seen {
		p.gaps = append(p.gaps, p.name)
		// The missing events may have changed the terms, or ended a Stop.
		p.terms = next.from.Terms
		p.stop = nil
		p.unresumed = nil
	}
	return nil
}
