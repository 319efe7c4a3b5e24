package evidence

import (
	"bytes"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/cutoff/cutoff/runner/internal/release/record"
)

// Nothing shows who wrote a file. So a file is taken for output only where no
// source could look the same, and any other that changes holds the evidence.

var generatedNames = []string{
	".git", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".DS_Store", "cutoff-live.started",
}

// isGenerated spots what tools leave beside sources, the folders of checks and live exercises included.
func (t tree) isGenerated(name string, isDir bool) bool {
	base := path.Base(name)
	if slices.Contains(generatedNames, base) || strings.HasPrefix(base, draftPrefix) {
		return true
	}
	return isDir && (bytes.Contains(t.head(name+"/"+record.File), []byte(`"cutoff-record"`)) ||
		bytes.Contains(t.head(name+"/exercise.json"), []byte(`"cutoff-exercise"`)))
}

var (
	logName = regexp.MustCompile(`(?i)(\.log([.-][0-9][0-9._-]*)?(\.gz)?|\.pid|\.(db|sqlite3?)-(shm|journal)|(^|/)nohup\.out|(^|/)\.[^/]+\.sw[op])$`)
	// unfilled matches what is empty until a command's output arrives.
	unfilled = regexp.MustCompile(`(?i)(\.(txt|json|jsonl|xml|out|lock)|-wal)$`)
	// ownOutput matches the start of what cutoff writes or prints, or go test for it.
	ownOutput = regexp.MustCompile(`\A(` + strings.Join([]string{
		`\{"format":"cutoff-(wire|ledger)"`,
		`# Found by cutoff explore`,
		`<\?xml.*\s+<testsuites>\s+<testsuite name="cutoff: `,
		`subject +(envelope\b|go\s|process: |http: |UNKNOWN\s)`,
		`\{\s+"verdict": "\w+",(?s:.*)"subject": "(envelope\b|go"|process: |http: |UNKNOWN")`,
		`This takes about .* runs in real time|[Rr]unning \d+ scripts`,
		`=== RUN   Test|--- FAIL: Test|ok  \t|\{"Time":"[^"]+","Action":"start"`,
	}, "|") + `)`)

	dataName = regexp.MustCompile(`(?i)(` + strings.Join([]string{
		`\.(db|sqlite3?|duckdb|rdb|aof|jsonl|ndjson|out|err)([.-]wal|\.[0-9]+)?`,
		`(^|[/_.-])logs?([/_-][^.]*)?(\.txt|\.csv|\.json)?`,
	}, "|") + `)$`)
	serial = regexp.MustCompile(`[0-9a-f-]*[0-9][0-9a-f-]*`)
)

// fileKind says whether a file belongs to the revision.
type fileKind int

const (
	// source always does.
	source fileKind = iota
	// data is a database, or may be a log. It does unless the run is seen to write it.
	data
	// output never does.
	output
)

func (t tree) kindOf(name string) fileKind {
	if logName.MatchString(name) {
		return output
	}
	head := t.head(name)
	switch {
	case ownOutput.Match(head), len(head) == 0 && unfilled.MatchString(name):
		return output
	case dataName.MatchString(name), bytes.HasPrefix(head, []byte("SQLite format 3\x00")):
		return data
	}
	return source
}

// isOwnStream reports whether this process's output is redirected to the file.
func isOwnStream(file os.FileInfo) bool {
	return slices.ContainsFunc([]*os.File{os.Stdout, os.Stderr}, func(stream *os.File) bool {
		info, err := stream.Stat()
		return err == nil && os.SameFile(info, file)
	})
}

// Family is a glob for the files whose names differ from this one's only by a number, a date or an ID.
func Family(name string) string {
	name = strings.TrimSuffix(strings.TrimSuffix(name, "-wal"), ".wal")
	extension := path.Ext(name)
	return serial.ReplaceAllString(strings.TrimSuffix(name, extension), "*") + extension
}

// stamp shows a write, even one that leaves the same content.
type stamp struct {
	modifiedNs int64
	size       int64
}

// writtenBy lists the data files of the application's own: those that a check
// made, and those that were written both before its midpoint and after. A person's edit falls in one part.
func writtenBy(start, middle, end map[string]stamp) (names []string) {
	all := maps.Clone(start)
	maps.Copy(all, middle)
	maps.Copy(all, end)
	touched := func(before, after map[string]stamp) map[string]bool {
		families := map[string]bool{}
		for name := range all {
			if before[name] != after[name] {
				families[Family(name)] = true
			}
		}
		return families
	}
	existed := touched(nil, start)
	early := touched(start, middle)
	late := touched(middle, end)
	for name := range all {
		if family := Family(name); !existed[family] || early[family] && late[family] {
			names = append(names, name)
		}
	}
	return names
}
