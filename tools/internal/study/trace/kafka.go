package trace

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// kafkaSpelling turns kmsg's names for requests into Kafka's.
var kafkaSpelling = strings.NewReplacer("ISR", "Isr", "SASL", "Sasl", "ID", "Id", "ACL", "Acl", "Assignments", "Reassignments")

// bareTokens is how many frames a client sends after SaslHandshake v0, with no header, to log in.
var bareTokens = map[string]int{"PLAIN": 1, "SCRAM-SHA-256": 2, "SCRAM-SHA-512": 2}

// kafkaDecoder follows a connection to a broker.
type kafkaDecoder struct {
	*conversation
	dialRecorded bool
	// The frames of a login that are still to come in each direction, not counting the handshake's answer.
	tokensFromClient, tokensFromServer int
}

// recordDial waits for the first request, which says who has dialed.
func (k *kafkaDecoder) recordDial() {
	if !k.dialRecorded {
		k.dialRecorded = true
		e := k.begin(Dial)
		e.Time = k.opened
		k.record(e)
	}
}

func (k *kafkaDecoder) end() {
	k.recordDial()
	k.conversation.end()
}

func (k *kafkaDecoder) request(f frame) bool {
	if k.tokensFromClient > 0 && !f.foreign {
		k.tokensFromClient--
		e := k.begin("SaslAuthenticate")
		e.Summary = withheld(f.size)
		k.record(e)
		return true
	}
	r := kbin.Reader{Src: f.data}
	request, id, clientID := readHeader(&r)
	if f.foreign || request == nil {
		k.recordDial()
		return k.giveUp("TLS, or a request that is not known")
	}
	k.identify(clip(clientID))
	k.recordDial()
	c := call{Exchange: k.begin(kafkaSpelling.Replace(kmsg.NameForKey(request.Key()))), id: id, kind: int32(request.Key()), version: request.GetVersion()}
	problem := readBody(f, r.Src, request)
	if c.Summary = problem; problem == "" {
		k.recorder.topicNames.complete(request)
		c.Request = c.describe(request)
		c.Summary = c.summarize(request)
	}
	if produce, is := request.(*kmsg.ProduceRequest); is && problem == "" && produce.Acks == 0 {
		k.record(c.Exchange)
		return true
	}
	k.await(c)
	if handshake, is := request.(*kmsg.SASLHandshakeRequest); is && handshake.Version == 0 {
		return k.expectTokens(handshake.Mechanism)
	}
	return true
}

// expectTokens keeps a credential from being read as a request's header.
func (k *kafkaDecoder) expectTokens(mechanism string) bool {
	count, known := bareTokens[mechanism]
	k.tokensFromClient, k.tokensFromServer = count, count
	return known || k.giveUp("a login whose end cannot be told")
}

// readHeader returns an empty request of the right type and version, or nil.
func readHeader(r *kbin.Reader) (request kmsg.Request, correlationID int32, clientID string) {
	key, version, correlationID := r.Int16(), r.Int16(), r.Int32()
	request = kmsg.RequestForKey(key)
	if request == nil || version < 0 || version > request.MaxVersion() {
		return nil, 0, ""
	}
	request.SetVersion(version)
	if kmsg.Key(key) != kmsg.ControlledShutdown || version > 0 {
		clientID = string(r.Span(max(0, int(r.Int16()))))
	}
	if request.IsFlexible() {
		skipTags(r)
	}
	if !r.Ok() {
		return nil, 0, ""
	}
	return request, correlationID, clientID
}

func skipTags(r *kbin.Reader) {
	for count := r.Uvarint(); count > 0 && r.Ok(); count-- {
		r.Uvarint()
		r.Span(int(r.Uvarint()))
	}
}

// readBody decodes a message, or says why it has not.
func readBody(f frame, body []byte, m message) (problem string) {
	switch {
	case !f.whole():
		return fmt.Sprintf("%d bytes, too large to decode", f.size)
	case m.ReadFrom(body) != nil:
		return fmt.Sprintf("%d bytes, malformed", f.size)
	}
	return ""
}

func (k *kafkaDecoder) response(f frame) bool {
	if k.tokensFromServer > 0 && len(k.pending) == 0 {
		k.tokensFromServer--
		return true
	}
	r := kbin.Reader{Src: f.data}
	c, found := k.answer(r.Int32())
	if !found { // Its request is no longer followed.
		return true
	}
	response := kmsg.ResponseForKey(int16(c.kind))
	response.SetVersion(c.version)
	if kmsg.Key(c.kind) == kmsg.ApiVersions {
		if peek := r; peek.Int16() != 0 { // A refusal is always in version 0.
			response.SetVersion(0)
		}
	} else if response.IsFlexible() {
		skipTags(&r)
	}
	if c.Outcome = readBody(f, r.Src, response); c.Outcome == "" {
		k.recorder.topicNames.complete(response)
		c.Response = c.describe(response)
		outcome := c.summarizeAnswer(response)
		c.Outcome = cmp.Or(c.Error, outcome, "ok")
		idle := kmsg.Key(c.kind) == kmsg.Heartbeat || kmsg.Key(c.kind) == kmsg.Fetch && outcome == nothingNew
		c.Routine = idle && c.Error == ""
	}
	k.record(c.Exchange)
	return true
}
