package bedrock

import (
	"bytes"
	"encoding/base64"
	"image"
	_ "image/gif" // Converse takes these formats
	_ "image/jpeg"
	_ "image/png"
	"math"
	"slices"

	"github.com/valyala/fastjson"
	_ "golang.org/x/image/webp" // and this one

	"github.com/cutoff/cutoff/schema/models"
)

// assumedMedia is about a page of a PDF. It lets a reply be made, in a run that cannot then pass.
const assumedMedia = 2000

// media counts a block whose cost does not follow from its bytes.
func (n *counter) media(kind string, v *fastjson.Value) {
	n.seeSource(v)
	tokens, declared := n.declared[kind]
	if !declared {
		tokens = assumedMedia
		n.unsized = kind
	}
	n.addTokens(tokens)
}

func (n *counter) seeSource(v *fastjson.Value) {
	n.see(v.GetStringBytes("source", "bytes"))
	n.see(v.GetStringBytes("source", "s3Location", "uri"))
}

func (n *counter) image(v *fastjson.Value) {
	tokens, measured := n.measureImage(v)
	if !measured {
		n.media("image", v)
		return
	}
	n.seeSource(v)
	n.addTokens(tokens)
}

// measureImage reads an image's header only if its cost depends on that.
func (n *counter) measureImage(v *fastjson.Value) (tokens int64, ok bool) {
	if _, declared := n.declared["image"]; declared {
		return 0, false
	}
	rule := n.family.Image
	if rule.Each > 0 {
		return rule.Each, true
	}
	encoded := bytes.NewReader(v.GetStringBytes("source", "bytes"))
	size, _, err := image.DecodeConfig(base64.NewDecoder(base64.StdEncoding, encoded))
	if err != nil || size.Width <= 0 || size.Height <= 0 {
		return 0, false
	}
	return imageTokens(rule, size), true
}

func imageTokens(rule models.Images, size image.Config) int64 {
	enlarged := max(float64(rule.ShortSide)/float64(min(size.Width, size.Height)), 1)
	patches := func(pixels int) float64 { return math.Ceil(float64(pixels) * enlarged / float64(rule.Patch)) }
	return int64(min(patches(size.Width)*patches(size.Height), float64(rule.Most)))
}

var textFormats = []string{"txt", "md", "csv", "html"}

// document counts one that is text as that text. The pages of any other may be read as text, as images or as both.
func (n *counter) document(v *fastjson.Value) {
	if v.GetBool("citations", "enabled") {
		// The instructions for citing are about as long as those for tools.
		n.addTokens(n.family.Tools)
	}
	n.prose(v.GetStringBytes("context"))
	source := v.Get("source")
	switch {
	case source.Exists("text"):
		n.prose(source.GetStringBytes("text"))
	case source.Exists("content"):
		n.resultBlocks(source.GetArray("content"))
	case source.Exists("bytes") && slices.Contains(textFormats, string(v.GetStringBytes("format"))):
		text, err := base64.StdEncoding.AppendDecode(nil, source.GetStringBytes("bytes"))
		if err != nil {
			n.refuse("The document's bytes are not base64.")
		}
		n.prose(text)
	default:
		n.media("document", v)
	}
}
