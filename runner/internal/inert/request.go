package inert

import (
	"bytes"
	"fmt"
	"hash/maphash"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/valyala/fastjson"

	"github.com/cutoff/cutoff/runner/internal/wire"
)

// call is a parsed Converse or CountTokens request.
type call struct {
	wire.Request
	task       string
	invocation string
	digest     uint64
	// prefixes ends each part of the input that a cache point follows.
	prefixes []prefix
	// invalid is the message of the ValidationException that the request draws.
	invalid string
}

// pooledBody is the largest body whose memory is kept for the next request.
const pooledBody = 1 << 20

var (
	parsers    fastjson.ParserPool
	digestSeed = maphash.MakeSeed()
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

func (c *call) readHeaders(header http.Header) {
	c.invocation = first(header, "Amz-Sdk-Invocation-Id")
	c.SDKAttempt = 1
	for pair := range strings.SplitSeq(first(header, "Amz-Sdk-Request"), ";") {
		if digits, ok := strings.CutPrefix(strings.TrimSpace(pair), "attempt="); ok {
			c.SDKAttempt, _ = strconv.Atoi(digits)
		}
	}
	// An SDK names itself first. Other clients' agents are their own text, and are not kept.
	product, _, _ := strings.Cut(first(header, "User-Agent"), " ")
	if name, _, _ := strings.Cut(product, "/"); len(product) < 64 && (strings.HasPrefix(name, "aws-") || name == "Boto3" || name == "Botocore") {
		c.SDK = product
	}
}

// readBody fills in the call from its JSON. The body of CountTokens nests that of Converse.
func (c *call) readBody(body []byte, config *Config, counting bool) {
	c.MaxTokens, c.NoCeiling, c.Tier = config.DefaultMaxTokens, true, "default"
	if config.NumberBodies {
		c.digest = maphash.Bytes(digestSeed, body)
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
		if root = root.Get("input", "converse"); root == nil {
			c.invalid = "cutoff counts tokens for Converse input only: input.converse is missing."
			return
		}
	}

	var size textSize
	if config.Stateless && bytes.Contains(body, []byte(`"cachePoint"`)) {
		size.hash = new(maphash.Hash)
		size.hash.SetSeed(digestSeed)
		_, _ = size.hash.WriteString(c.Model)
	}
	// Tools, system and messages is the order in which a prompt is cached.
	for _, tool := range root.GetArray("toolConfig", "tools") {
		c.readBlock(tool, &size)
	}
	for _, block := range root.GetArray("system") {
		c.readBlock(block, &size)
	}
	c.SystemBytes = size.bytes
	messages := root.GetArray("messages")
	for i, message := range messages {
		role, content := string(message.GetStringBytes("role")), message.GetArray("content")
		switch {
		case role != "user" && role != "assistant" && role != "system":
			c.refuse("Value at 'messages.%d.member.role' failed to satisfy constraint: Member must satisfy enum value set: [user, assistant, system]", i+1)
		case i == 0 && role == "assistant":
			c.refuse("A conversation must start with a user message.")
		case len(content) == 0:
			c.refuse("The content field in the Message object at messages.%d is empty.", i)
		}
		for _, block := range content {
			c.readBlock(block, &size)
		}
	}
	if len(messages) == 0 && !root.Exists("promptVariables") {
		c.refuse("A conversation must start with a user message.")
	}
	c.readSettings(root)

	c.Input = size.tokens()
	c.MessageBytes = size.bytes - c.SystemBytes
	if c.task == "" {
		c.task = size.quoted
	}
}

type textSize struct {
	bytes, prompt int
	declared      int64
	// quoted is the task of an earlier reply that the request repeats.
	quoted string
	// hash is of the text so far. It is nil unless a cache is to be looked in.
	hash *maphash.Hash
}

// tokens counts text beyond the runner's own prompt as estimated input.
func (s *textSize) tokens() int64 {
	return s.declared + int64(max(s.bytes-s.prompt, 0)+wire.BytesPerToken-1)/wire.BytesPerToken
}

func (c *call) readBlock(block *fastjson.Value, size *textSize) {
	if block.Exists("cachePoint") {
		if c.Caching = true; size.hash != nil {
			c.prefixes = append(c.prefixes, prefix{size.hash.Sum64(), size.tokens(), string(block.GetStringBytes("cachePoint", "ttl")) == "1h"})
		}
		return
	}
	text := block.GetStringBytes("text")
	if text == nil {
		if block.Exists("text") || block.Type() != fastjson.TypeObject {
			c.refuse("A content block must be an object, and its text a string that is not blank.")
		}
		text = block.MarshalTo(nil)
	} else if len(bytes.TrimSpace(text)) == 0 {
		c.refuse("The text field in a ContentBlock object is blank.")
	}
	if size.bytes += len(text); size.hash != nil {
		_, _ = size.hash.Write(text)
	}

	// Markers are short, so only a window of a long text is ever copied.
	const markerStart, longestMarker = "[cutoff-", 4096
	for {
		i := bytes.Index(text, []byte(markerStart))
		if i < 0 {
			return
		}
		text = text[i:]
		marker := string(text[:bytes.IndexByte(text[:min(len(text), longestMarker)], ']')+1])
		if task, input, length, ok := wire.FindPrompt(marker); ok {
			// A prompt that is repeated is paid for each time.
			size.declared, size.prompt = size.declared+input, size.prompt+length
			c.task = task // the last one: earlier turns of a conversation may be other tasks
		} else if refs := wire.FindReplies(marker); len(refs) > 0 {
			size.quoted = refs[0].Task
		}
		text = text[len(markerStart):]
	}
}

var metadataText = regexp.MustCompile(`^[a-zA-Z0-9\s:_@$#=/+,.-]{0,256}$`)

func (c *call) readSettings(root *fastjson.Value) {
	c.Guardrail = root.Exists("guardrailConfig")
	if inference := root.Get("inferenceConfig"); inference != nil {
		if value := inference.Get("maxTokens"); value != nil {
			if n, err := value.Int64(); err != nil || n < 1 || n > 1<<31-1 {
				c.refuse("Value at 'inferenceConfig.maxTokens' failed to satisfy constraint: Member must be a whole number from 1 to 2147483647")
			} else {
				c.MaxTokens, c.NoCeiling = n, false
			}
		}
		for _, name := range [...]string{"temperature", "topP"} {
			if value := inference.Get(name); value != nil {
				if n, err := value.Float64(); err != nil || n < 0 || n > 1 {
					c.refuse("Value at 'inferenceConfig.%s' failed to satisfy constraint: Member must have value between 0 and 1", name)
				}
			}
		}
	}
	if tier := root.Get("serviceTier"); tier != nil {
		switch name := string(tier.GetStringBytes("type")); name {
		case "default", "priority", "flex", "reserved":
			c.Tier = name
		default:
			c.refuse("Value at 'serviceTier.type' failed to satisfy constraint: Member must satisfy enum value set: [priority, default, flex, reserved]")
		}
	}
	if metadata := root.GetObject("requestMetadata"); metadata != nil {
		valid := metadata.Len() >= 1 && metadata.Len() <= 16
		metadata.Visit(func(key []byte, value *fastjson.Value) {
			text, err := value.StringBytes()
			valid = valid && err == nil && len(key) > 0 && metadataText.Match(key) && metadataText.Match(text)
		})
		if !valid {
			c.refuse("Value at 'requestMetadata' failed to satisfy constraint: Member must have 1 to 16 pairs of at most 256 permitted characters")
		}
	}
}

// refuse keeps the first reason that the request is invalid.
func (c *call) refuse(format string, args ...any) {
	if c.invalid == "" {
		c.invalid = fmt.Sprintf(format, args...)
	}
}

func isJSONObject(text string) bool {
	return strings.HasPrefix(strings.TrimSpace(text), "{") && fastjson.Validate(text) == nil
}
