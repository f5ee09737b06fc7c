// Grpc guards a gRPC client and its server. A read is retried, a write is not,
// a stream outlives the timeouts, and the server's refusal is final.
//
// It borrows gRPC's test service, so that there is no code to generate.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/contrib/seawallgrpc"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/timeout"
)

func newServer(inbound *seawall.Pipeline, service pb.TestServiceServer) *grpc.Server {
	server := grpc.NewServer(
		grpc.ChainUnaryInterceptor(seawallgrpc.UnaryServerInterceptor(inbound)),
		grpc.ChainStreamInterceptor(seawallgrpc.StreamServerInterceptor(inbound)),
	)
	pb.RegisterTestServiceServer(server, service)
	return server
}

func dial(target string) (*grpc.ClientConn, error) {
	cfg := seawall.Defaults()
	cfg.Timeout.Attempt = time.Second
	store, err := seawall.New("store", cfg)
	if err != nil {
		return nil, err
	}
	// In your own .proto, "option idempotency_level = NO_SIDE_EFFECTS;" says this.
	reads := seawallgrpc.For(pb.TestService_CacheableUnaryCall_FullMethodName, seawallgrpc.Idempotent())
	return grpc.NewClient(target, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDisableRetry(), // The Pipeline retries.
		grpc.WithChainUnaryInterceptor(seawallgrpc.UnaryClientInterceptor(store, reads)),
		grpc.WithChainStreamInterceptor(seawallgrpc.StreamClientInterceptor(store)),
	)
}

func run(ctx context.Context, out io.Writer) error {
	inbound, err := seawall.New("inbound", seawall.Config{Timeout: &timeout.Config{}, Bulkhead: &bulkhead.Config{}})
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	service := new(flakyService)
	server := newServer(inbound, service)
	go func() { _ = server.Serve(listener) }() // It returns at Stop.
	defer server.Stop()

	conn, err := dial(listener.Addr().String())
	if err != nil {
		return err
	}
	defer conn.Close()
	client := pb.NewTestServiceClient(conn)
	report := func(call string, err error) {
		fmt.Fprintf(out, "%s: %v, handler runs: %d, shed: %t\n", call, status.Code(err), service.runs.Swap(0), policy.IsShed(err))
	}

	_, err = client.CacheableUnaryCall(ctx, &pb.SimpleRequest{})
	report("read", err)
	_, err = client.UnaryCall(ctx, &pb.SimpleRequest{})
	report("write", err)
	report("stream", follow(ctx, client))

	inbound.Disable("maintenance")
	_, err = client.CacheableUnaryCall(ctx, &pb.SimpleRequest{})
	report("refused read", err)
	return nil
}

func follow(ctx context.Context, client pb.TestServiceClient) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel() // A stream keeps its permits until it ends.
	stream, err := client.StreamingOutputCall(ctx, &pb.StreamingOutputCallRequest{})
	for err == nil {
		_, err = stream.Recv()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// A flakyService fails the first two tries of each unary call.
type flakyService struct {
	pb.UnimplementedTestServiceServer
	runs atomic.Int64
}

func (s *flakyService) UnaryCall(context.Context, *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	if s.runs.Add(1) <= 2 {
		return nil, status.Error(codes.Unavailable, "the database is restarting")
	}
	return &pb.SimpleResponse{}, nil
}

func (s *flakyService) CacheableUnaryCall(ctx context.Context, req *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	return s.UnaryCall(ctx, req)
}

func (s *flakyService) StreamingOutputCall(_ *pb.StreamingOutputCallRequest, stream grpc.ServerStreamingServer[pb.StreamingOutputCallResponse]) error {
	s.runs.Add(1)
	for range 3 {
		if err := stream.Send(&pb.StreamingOutputCallResponse{}); err != nil {
			return err
		}
		time.Sleep(500 * time.Millisecond)
	}
	return nil
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}
