// Package seawallhttp puts Pipelines on both sides of net/http.
//
// [NewTransport] guards a client. It resends only what is safe to resend, and
// holds a response's permits until its body ends:
//
//	client := &http.Client{Transport: seawallhttp.NewTransport(http.DefaultTransport, billing)}
//
// [Middleware] guards a server. It holds it at its capacity, sheds the rest with
// a 503, and never runs a handler twice:
//
//	handler = seawallhttp.Middleware(inbound)(handler)
//
// Between the two, the remaining deadline travels down in [TimeoutHeader] and
// refusals travel up in [ShedHeader], so that attempts do not multiply along a
// chain of services. A handler only has to pass on its request's context.
//
// [Pool] gives each host or route a Pipeline of its own, [Check] turns a failed
// response into an error for a fallback to answer, and [StatusPage] shows the
// Pipelines of a Registry in a browser.
package seawallhttp
