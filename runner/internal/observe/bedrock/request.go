package bedrock

import (
	"bytes"
	"cmp"
	"fmt"
	"hash/maphash"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/valyala/fastjson"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/schema/models"
)

// incoming is a parsed request.
type incoming struct {
	wire.Request
	// dialect is nil for Converse.
	dialect *dialect
	vectors vectors
	// route is the one that it draws on. family and media say what its model makes of a request.
	route      int
	family     *models.Family
	media      map[string]int64
	task       string
	invocation string
	digest     uint64
	// prefixes ends each part of the input that a cache point follows.
	prefixes []prefix
	quotes   quotes
	// invalid is the message of the ValidationException that the request draws.
	invalid string
}

// pooledBody is the largest body whose memory is kept for the next request.
const pooledBody = 1 << 20

var (
	parsers    fastjson.ParserPool
	digestSeed = maphash.MakeSeed()
	// ceilingField is left out of a body's digest, since a retry on a fallback takes that route's ceiling.
	ceilingField = regexp.MustCompile(`"maxTokens"\s*:\s*\d+`)
)

// signedFor reads the credential scope: Credential=KEY/DATE/REGION/SERVICE/aws4_request.
func signedFor(header http.Header) (region, service string) {
	scope, _, ok := strings.Cut(first(header, "Authorization"), "/aws4_request")
	i := strings.LastIndexByte(scope, '/')
	if !ok || i < 0 {
		return "", ""
	}
	return scope[strings.LastIndexByte(scope[:i], '/')+1 : i], scope[i+1:]
}

// first is Header.Get for a key that is already canonical.
func first(header http.Header, key string) string {
	if values := header[key]; len(values) > 0 {
		return values[0]
	}
	return ""
}

func (c *incoming) readHeaders(header http.Header) {
	c.invocation = first(header, "Amz-Sdk-Invocation-Id")
	c.SDKAttempt = 1
	for pair := range strings.SplitSeq(first(header, "Amz-Sdk-Request"), ";") {
		if digits, ok := strings.CutPrefix(strings.TrimSpace(pair), "attempt="); ok {
			c.SDKAttempt, _ = strconv.Atoi(digits)
		}
	}
	if retries := first(header, "X-Stainless-Retry-Count"); retries != "" {
		count, _ := strconv.Atoi(retries)
		c.SDKAttempt = count + 1
	}
	c.SDK = sdkOf(first(header, "User-Agent"))
}

var anthropicAgent = regexp.MustCompile(`^(Async)?Anthropic\w{0,20}/\w{1,20} [\w.-]{1,20}`)

// sdkOf keeps only an SDK's name for itself. Other clients' agents are their own text.
func sdkOf(agent string) string {
	product, _, _ := strings.Cut(agent, " ")
	name, _, _ := strings.Cut(product, "/")
	if len(product) < 64 && (strings.HasPrefix(name, "aws-") || name == "Boto3" || name == "Botocore") {
		return product
	}
	return anthropicAgent.FindString(agent)
}

// readBody fills in the call from its JSON. The body of CountTokens nests that of Converse.
func (c *incoming) readBody(body []byte, config *Config, answer *quotable, counting bool) {
	if !c.Embedding {
		c.MaxTokens = config.DefaultMaxTokens
		c.NoCeiling = true
	}
	c.Tier = "default"
	if config.NumberBodies {
		c.digest = maphash.Bytes(digestSeed, ceilingField.ReplaceAllLiteral(body, nil))
	}
	parser := parsers.Get()
	if len(body) <= pooledBody {
		defer parsers.Put(parser)
	}
	root, err := parser.ParseBytes(body)
	if err != nil || root.Type() != fastjson.TypeObject {
		c.invalid = "The request body is not a JSON object."
		return
	}
	if counting {
		root = root.Get("input", "converse")
		if root == nil {
			c.invalid = "CountTokens needs input.converse or input.invokeModel.body."
			return
		}
	}

	n := counter{answer: answer, family: c.family, declared: c.media}
	if bytes.Contains(body, []byte(`"cachePoint"`)) {
		n.hash = new(maphash.Hash)
		n.hash.SetSeed(digestSeed)
		_, _ = n.hash.WriteString(c.Region + c.Model)
	}
	// Tools, system and messages is the order in which a prompt is cached.
	if tools := root.Get("toolConfig"); tools != nil {
		c.checkTools(tools.GetArray("tools"))
		n.tools(tools)
	}
	n.blocks(root.GetArray("system"))
	c.SystemBytes = n.sent
	c.readMessages(root, &n)
	n.answer = nil
	c.MessageBytes = n.sent - c.SystemBytes
	n.settings(root)
	c.readSettings(root)
	c.take(&n)
}

func (c *incoming) readMessages(root *fastjson.Value, n *counter) {
	messages := root.GetArray("messages")
	if len(messages) == 0 && !root.Exists("promptVariables") {
		c.refuse("A conversation must start with a user message.")
	}
	for i, message := range messages {
		role := string(message.GetStringBytes("role"))
		content := message.GetArray("content")
		switch {
		case role != "user" && role != "assistant" && role != "system":
			c.refuse("Value at 'messages.%d.member.role' failed to satisfy constraint: "+
				"Member must satisfy enum value set: [user, assistant, system]", i+1)
		case len(content) == 0:
			c.refuse("The content field in the Message object at messages.%d is empty.", i)
		}
		if i > 0 {
			n.addTokens(tokensPerTurn)
		}
		n.ofModel = role == "assistant"
		n.blocks(content)
	}
}

// take keeps what the counter found.
func (c *incoming) take(n *counter) {
	c.Input = n.tokens()
	c.Unforeseen = n.replied / wire.BytesPerToken
	c.Unsized = n.unsized
	c.Caching = len(n.prefixes) > 0
	c.prefixes = slices.DeleteFunc(n.prefixes, func(p prefix) bool { return p.tokens < leastCached })
	c.quotes = n.quotes
	c.task = cmp.Or(n.task, n.quoted)
	c.invalid = cmp.Or(c.invalid, n.invalid)
}

var toolName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)

func (c *incoming) checkTools(tools []*fastjson.Value) {
	if len(tools) == 0 {
		c.refuse("Value at 'toolConfig.tools' failed to satisfy constraint: " +
			"Member must have length greater than or equal to 1")
	}
	for i, tool := range tools {
		if tool.Exists("toolSpec") && !toolName.Match(tool.GetStringBytes("toolSpec", "name")) {
			c.refuse("Value at 'toolConfig.tools.%d.member.toolSpec.name' failed to satisfy constraint: "+
				"Member must have 1 to 64 characters that satisfy the pattern [a-zA-Z0-9_-]+", i+1)
		}
	}
}

var metadataText = regexp.MustCompile(`^[a-zA-Z0-9\s:_@$#=/+,.-]{0,256}$`)

func (c *incoming) readSettings(root *fastjson.Value) {
	c.Guardrail = root.Exists("guardrailConfig")
	if inference := root.Get("inferenceConfig"); inference != nil {
		if value := inference.Get("maxTokens"); value != nil {
			if n, err := value.Int64(); err != nil || n < 1 || n > 1<<31-1 {
				c.refuse("Value at 'inferenceConfig.maxTokens' failed to satisfy constraint: " +
					"Member must be a whole number from 1 to 2147483647")
			} else {
				c.MaxTokens = n
				c.NoCeiling = false
			}
		}
		for _, name := range [...]string{"temperature", "topP"} {
			if value := inference.Get(name); value != nil {
				if n, err := value.Float64(); err != nil || n < 0 || n > 1 {
					c.refuse("Value at 'inferenceConfig.%s' failed to satisfy constraint: "+
						"Member must have value between 0 and 1", name)
				}
			}
		}
	}
	if tier := root.Get("serviceTier"); tier != nil {
		switch name := string(tier.GetStringBytes("type")); name {
		case "default", "priority", "flex", "reserved":
			c.Tier = name
		default:
			c.refuse("Value at 'serviceTier.type' failed to satisfy constraint: Member must satisfy enum value set: " +
				"[priority, default, flex, reserved]")
		}
	}
	if metadata := root.GetObject("requestMetadata"); metadata != nil {
		valid := metadata.Len() >= 1 && metadata.Len() <= 16
		metadata.Visit(func(key []byte, value *fastjson.Value) {
			text, err := value.StringBytes()
			valid = valid && err == nil && len(key) > 0 && metadataText.Match(key) && metadataText.Match(text)
		})
		if !valid {
			c.refuse("Value at 'requestMetadata' failed to satisfy constraint: " +
				"Member must have 1 to 16 pairs of at most 256 permitted characters")
		}
	}
}

// refuse keeps the first reason that the request is invalid.
func (c *incoming) refuse(format string, args ...any) {
	if c.invalid == "" {
		c.invalid = fmt.Sprintf(format, args...)
	}
}

func isJSONObject(text string) bool {
	return strings.HasPrefix(strings.TrimSpace(text), "{") && fastjson.Validate(text) == nil
}
