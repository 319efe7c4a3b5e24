package goapp_test

import (
	"context"
	"testing"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/runner"
	"github.com/cutoff/cutoff/scripts/apps/goapp"
)

func TestDeadline(t *testing.T) {
	runner.Run(t, runner.Params{Subject: func(env runner.Env) (runner.Subject, error) {
		e, err := envelope.New(env.AWS, env.Config, env.Options)
		return runner.Subject{
			Do: func(ctx context.Context, task runner.Task) (string, error) {
				return goapp.Summarise(ctx, e, task.ID, task.Intake, task.Prompt)
			},
			Stop:   func() { _ = e.Stop(context.Background()) },
			Resume: func() { _ = e.Resume(context.Background()) },
			Close:  func() { _ = e.Close() },
		}, err
	}})
}
