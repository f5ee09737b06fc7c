package sdks

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/seawallhttp"
	"github.com/seawall-go/seawall/timeout"
)

// A Provider is a model behind an API like OpenAI's.
type Provider struct {
	Client openai.Client
	Model  string
}

// NewProvider returns a Provider for which the Pipeline retries, and the SDK does not.
func NewProvider(base http.RoundTripper, model, url, key string) (*Provider, error) {
	cfg := seawall.Defaults()
	cfg.Timeout = &timeout.Config{Attempt: 2 * time.Minute, Total: 5 * time.Minute}
	p, err := seawall.New(model, cfg)
	if err != nil {
		return nil, err
	}
	transport := seawallhttp.NewTransport(base, p)
	transport.StreamStallTimeout = time.Minute
	transport.Classify = classifyModel
	client := openai.NewClient(option.WithBaseURL(url), option.WithAPIKey(key),
		option.WithHTTPClient(&http.Client{Transport: transport}),
		option.WithMaxRetries(0),
	)
	return &Provider{client, model}, nil
}

// Request returns the SDK's form of a question.
func (p *Provider) Request(question string) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{Model: p.Model, Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(question)}}
}

// Ask returns a whole answer, or an error with the marks of package policy.
func (p *Provider) Ask(ctx context.Context, question string, opts ...option.RequestOption) (*openai.ChatCompletion, error) {
	answer, err := p.Client.Chat.Completions.New(ctx, p.Request(question), opts...)
	if refused, ok := errors.AsType[*openai.Error](err); ok {
		_, failure := seawallhttp.Check(refused.Response, nil) //nolint:bodyclose // Check closes it.
		err = fmt.Errorf("%w: %w", failure, err)
	}
	return answer, err
}

// AskEither asks second if first fails, but not if first says that the question is bad.
// A POST counts as a write unless it is marked, and no fallback would follow it.
func AskEither(ctx context.Context, first, second *Provider, question string) (fallback.Result[*openai.ChatCompletion], error) {
	mayBillTwice := option.WithMiddleware(func(req *http.Request, next option.MiddlewareNext) (*http.Response, error) {
		return next(seawallhttp.Idempotent(req))
	})
	return fallback.Do(ctx, func(ctx context.Context) (*openai.ChatCompletion, error) {
		return first.Ask(ctx, question, mayBillTwice)
	}, fallback.Func(func(ctx context.Context, _ error) (*openai.ChatCompletion, error) {
		return second.Ask(ctx, question)
	}))
}
