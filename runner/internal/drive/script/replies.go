package script

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	"github.com/cutoff/cutoff/runner/internal/files/scenario"
	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
	"github.com/cutoff/cutoff/schema"
)

var replyLine = regexp.MustCompile(`^\s*(#|$|reply\s+\*\s)`)

// Replies reads a script that only queues replies for any task, for a server to play.
func Replies(path string, charter *schema.Charter) ([]*bedrock.Reply, error) {
	s := newSession(context.Background(), scenario.Source{File: path}, Options{Charter: charter})
	if s.open() {
		defer s.close()
		for i, line := range s.program.lines {
			if !replyLine.MatchString(line) {
				return nil, fmt.Errorf("%s:%d: only lines of the form reply * KIND can be served", path, i+1)
			}
		}
		s.execute()
	}

	var problems []error
	for _, p := range s.result.Problems {
		problems = append(problems, fmt.Errorf("%s:%d: %s", path, max(p.Line, 1), p.Message))
	}
	var replies []*bedrock.Reply
	for _, r := range s.replies {
		replies = append(replies, &r.Reply)
	}
	return replies, errors.Join(problems...)
}
