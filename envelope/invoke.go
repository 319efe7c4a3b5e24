package envelope

import (
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"

	"github.com/cutoff/cutoff/envelope/internal/dialect"
	"github.com/cutoff/cutoff/schema/models"
)

// invocation is a question for InvokeModel or InvokeModelWithResponseStream.
type invocation struct {
	input *bedrockruntime.InvokeModelInput
	body  *dialect.Request
	bound bedrockruntime.InvokeModelInput
}

// parse refuses at the first try what would only fail on the fallback.
func (q *invocation) parse(c *call) (err error) {
	if q.input == nil {
		return errNoInput
	}
	config := &c.delivery.Config
	q.body, err = dialect.ParseRequest(config.Route.Model, q.input.Body)
	if err != nil {
		return err
	}
	if q.body.Embeds() && c.Emit != nil {
		return errors.New("embeddings cannot be streamed")
	}
	if f := config.Fallback; f != nil && models.FormatOf(f.Model, nil) != models.FormatOf(config.Route.Model, nil) {
		other, err := dialect.ParseRequest(f.Model, q.input.Body)
		if err != nil || other.Dialect != q.body.Dialect {
			return fmt.Errorf("the fallback, %s, takes another format of body: use Converse", f.Model)
		}
	}
	return nil
}

func (q *invocation) bind(c *call) (ceiling int32, err error) {
	if q.body == nil {
		if err := q.parse(c); err != nil {
			return 0, err
		}
	}
	set := asked{model: q.input.ModelId, ceiling: q.body.Ceiling, tier: q.input.ServiceTier}
	set.cachePoint = q.body.HasCachePoint()
	ceiling, err = set.ceilingOn(c)
	if q.body.Embeds() {
		ceiling = 0
	}

	q.bound = *q.input
	q.bound.ModelId = &c.Route.Model
	q.bound.Body = q.body.WithCeiling(ceiling)
	q.bound.ServiceTier = c.tier()
	if q.bound.ContentType == nil {
		q.bound.ContentType = new("application/json")
	}
	c.dialect = q.body.Dialect
	return ceiling, err
}

func (q *invocation) forCounting() types.CountTokensInput {
	return &types.CountTokensInputMemberInvokeModel{Value: types.InvokeModelTokensRequest{Body: q.bound.Body}}
}

// estimate counts the body's own punctuation too, which covers what the model puts around each message.
func (q *invocation) estimate(e *estimate) {
	e.opaque = q.body.HasMedia()
	e.add(e.overheads.Request + e.overheads.Thinking)
	if q.body.HasTools() {
		e.add(e.overheads.Tools)
	}
	e.text(string(q.input.Body))
}

func (q *invocation) send(c *call) (_ *bedrockruntime.ConverseOutput, err error) {
	if c.Emit == nil {
		_, err = c.client.InvokeModel(c.delivery.Context(), &q.bound, c.install)
	} else {
		stream := bedrockruntime.InvokeModelWithResponseStreamInput(q.bound)
		_, err = c.client.InvokeModelWithResponseStream(c.delivery.Context(), &stream, c.install)
	}
	return nil, err
}
