module github.com/seawall-go/seawall/bench/grpc

go 1.26.0

require (
	github.com/cenkalti/backoff/v4 v4.3.0
	github.com/seawall-go/seawall v0.0.0-00010101000000-000000000000
	github.com/seawall-go/seawall/contrib/seawallgrpc v0.0.0-00010101000000-000000000000
	google.golang.org/grpc v1.86.0
)

require (
	github.com/influxdata/tdigest v0.0.1 // indirect
	golang.org/x/sync v0.25.0 // indirect
)

require (
	github.com/bits-and-blooms/bitset v1.24.4 // indirect
	github.com/failsafe-go/failsafe-go v0.9.8
	github.com/hashicorp/golang-lru/v2 v2.0.7 // indirect
	golang.org/x/net v0.60.0 // indirect
	golang.org/x/sys v0.48.0 // indirect
	golang.org/x/text v0.42.0 // indirect
	golang.org/x/time v0.16.0 // indirect
	google.golang.org/genproto/googleapis/rpc v0.0.0-20260921155816-b14227669459 // indirect
	google.golang.org/protobuf v1.36.12 // indirect
)

replace (
	github.com/seawall-go/seawall => ../..
	github.com/seawall-go/seawall/contrib/seawallgrpc => ../../contrib/seawallgrpc
)
