package seawallconnect_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http/httptest"
	"sync/atomic"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/contrib/seawallconnect"
	"github.com/seawall-go/seawall/policy"
)

// A client retries a read, and takes a server's refusal as final.
func Example() {
	billing, err := seawall.New("billing", seawall.Defaults())
	if err != nil {
		log.Fatal(err)
	}
	inbound, err := seawall.New("inbound", seawall.Defaults())
	if err != nil {
		log.Fatal(err)
	}
	// Give these to the generated NewBillingClient and NewBillingHandler.
	onClient := connect.WithInterceptors(seawallconnect.ClientInterceptor(billing))
	onServer := connect.WithInterceptors(seawallconnect.ServerInterceptor(inbound))

	const getInvoice = "/shop.Billing/GetInvoice"
	var runs atomic.Int64
	server := httptest.NewServer(connect.NewUnaryHandlerSimple(getInvoice,
		func(context.Context, *wrapperspb.StringValue) (*wrapperspb.StringValue, error) {
			if runs.Add(1) == 1 {
				return nil, connect.NewError(connect.CodeUnavailable, errors.New("starting"))
			}
			return wrapperspb.String("paid"), nil
		}, onServer))
	defer server.Close()
	// Generated code takes the level from the procedure's idempotency_level.
	client := connect.NewClient[wrapperspb.StringValue, wrapperspb.StringValue](server.Client(), server.URL+getInvoice,
		connect.WithIdempotency(connect.IdempotencyNoSideEffects), onClient)

	reply, err := client.CallUnary(context.Background(), connect.NewRequest(wrapperspb.String("42")))
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(reply.Msg.GetValue(), "after", runs.Load(), "attempts")

	inbound.Disable("maintenance")
	_, err = client.CallUnary(context.Background(), connect.NewRequest(wrapperspb.String("42")))
	fmt.Println(connect.CodeOf(err), "shed:", policy.IsShed(err))
	// Output:
	// paid after 2 attempts
	// unavailable shed: true
}
