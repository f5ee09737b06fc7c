package bench

import (
	"errors"
	"fmt"
	"io"
	"testing"

	"google.golang.org/grpc"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/contrib/seawallgrpc"
)

func feed(messages int) grpc.StreamDesc {
	return grpc.StreamDesc{StreamName: "Feed", ServerStreams: true, Handler: func(_ any, stream grpc.ServerStream) error {
		err := stream.RecvMsg(new(healthpb.HealthCheckRequest))
		for i := 0; err == nil && i < messages; i++ {
			err = stream.SendMsg(new(healthpb.HealthCheckResponse))
		}
		return err
	}}
}

// No peer has stream interceptors, so both of ours are set beside a bare stream in memory.
func BenchmarkGRPCStream(b *testing.B) {
	for _, messages := range []int{1, 1000} {
		for _, impl := range []string{"seawall", "bare"} {
			b.Run(fmt.Sprintf("messages=%d/impl=%s", messages, impl), func(b *testing.B) {
				var onClient grpc.StreamClientInterceptor
				var onServer grpc.StreamServerInterceptor
				if impl == "seawall" {
					onClient = seawallgrpc.StreamClientInterceptor(built(seawall.New("client", seawall.Defaults())), seawallgrpc.Idempotent())
					onServer = seawallgrpc.StreamServerInterceptor(built(seawall.New("server", serverConfig())))
				}
				server, desc := grpc.NewServer(grpc.StreamInterceptor(onServer)), feed(messages)
				server.RegisterService(&grpc.ServiceDesc{ServiceName: "shop.Prices", Streams: []grpc.StreamDesc{desc}}, nil)
				conn, reply := inMemory(b, server, grpc.WithStreamInterceptor(onClient)), new(healthpb.HealthCheckResponse)
				b.ReportAllocs()
				for b.Loop() {
					stream := built(conn.NewStream(b.Context(), &desc, "/shop.Prices/Feed"))
					err := errors.Join(stream.SendMsg(new(healthpb.HealthCheckRequest)), stream.CloseSend())
					for err == nil {
						err = stream.RecvMsg(reply)
					}
					if !errors.Is(err, io.EOF) {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
