package seawallgrpc_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/contrib/seawallgrpc"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/timeout"
)

func ExampleUnaryClientInterceptor() {
	target, creds := "billing.example:443", credentials.NewTLS(nil)
	billing, err := seawall.New("billing", seawall.Defaults())
	if err != nil {
		log.Fatal(err)
	}
	conn, err := grpc.NewClient(target, grpc.WithTransportCredentials(creds),
		grpc.WithDisableRetry(), // The Pipeline retries.
		grpc.WithChainUnaryInterceptor(seawallgrpc.UnaryClientInterceptor(billing)),
		grpc.WithChainStreamInterceptor(seawallgrpc.StreamClientInterceptor(billing)),
	)
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()

	billing.Disable("maintenance")
	_, err = grpc_health_v1.NewHealthClient(conn).Check(context.Background(), nil, seawallgrpc.Idempotent())
	fmt.Println(status.Code(err), policy.IsShed(err))
	// Output: Unavailable true
}

func ExampleUnaryServerInterceptor() {
	inbound, err := seawall.New("inbound", seawall.Defaults())
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer(
		grpc.ChainUnaryInterceptor(seawallgrpc.UnaryServerInterceptor(inbound)),
		grpc.ChainStreamInterceptor(seawallgrpc.StreamServerInterceptor(inbound)),
	)
	defer server.Stop()
}

func ExampleFor() {
	billing, reports := must(seawall.New("billing", seawall.Defaults())), must(seawall.New("reports", seawall.Defaults()))
	interceptor := seawallgrpc.UnaryClientInterceptor(billing,
		seawallgrpc.For("/shop.Billing/GetInvoice", seawallgrpc.Idempotent()),
		seawallgrpc.For("/shop.Billing/Charge", seawallgrpc.WithTimeout(timeout.Config{Attempt: 20 * time.Second})),
		seawallgrpc.For("shop.Reports", seawallgrpc.WithPipeline(reports)),
		seawallgrpc.For("grpc.health.v1.Health", seawallgrpc.Exempt()),
	)
	_ = grpc.WithChainUnaryInterceptor(interceptor)
}

func ExampleWithClassifier() {
	retryAborted := seawallgrpc.WithClassifier(func(err error) error {
		if status.Code(err) == codes.Aborted {
			return err // With no mark, it is a failure that may be retried.
		}
		return seawallgrpc.Classify(err)
	})
	_ = seawallgrpc.UnaryClientInterceptor(must(seawall.New("ledger", seawall.Defaults())), retryAborted)
}
