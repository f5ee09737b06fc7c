package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"
)

// A server runs in a process of its own, so that the callers do not share its scheduler.
type server struct {
	Guard    string
	Protocol string // http1, http2 or grpc.
	Procs    int
	// Pool is how many handlers may wait out Work at once. With none, they compute for Work.
	Pool int
	Work time.Duration
	// CPUs is the limit of its container, or zero for none.
	CPUs float64
	// Instant is the share of requests that it answers at once, as from a cache.
	Instant float64
	// Background is how many other goroutines compute all the time.
	Background int
	// StepsPerSecond makes Work the same computation in every process.
	StepsPerSecond float64
}

const (
	serverVariable = "OVERLOAD_SERVER"
	grpcService    = "overload.Service"
	grpcMethod     = "Work"
)

// start returns the server's address, and a function that stops it and returns
// the memory that it took from the system.
func (s server) start() (address string, stop func() (bytes uint64, _ error), _ error) {
	self, err := os.Executable()
	if err != nil {
		return "", nil, err
	}
	settings, _ := json.Marshal(s)
	child := exec.Command(self)
	child.Env = append(os.Environ(), serverVariable+"="+string(settings), fmt.Sprint("GOMAXPROCS=", s.Procs))
	child.Stderr = os.Stderr
	input, inputErr := child.StdinPipe()
	output, outputErr := child.StdoutPipe()
	if err := errors.Join(inputErr, outputErr, child.Start()); err != nil {
		return "", nil, err
	}
	lift := func() {}
	if s.CPUs > 0 {
		lift = limitCPU(child.Process, s.CPUs, s.Procs)
	}
	lines := bufio.NewReader(output)
	_, err = fmt.Fscanln(lines, &address)
	return address, func() (bytes uint64, _ error) {
		defer lift()
		input.Close()
		_, err := fmt.Fscanln(lines, &bytes)
		return bytes, errors.Join(err, child.Wait())
	}, err
}

// serveIfAsked makes this process the server that start asked for, until its input ends.
func serveIfAsked() {
	var s server
	if json.Unmarshal([]byte(os.Getenv(serverVariable)), &s) != nil {
		return
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	for range s.Background {
		go func() {
			for {
				compute(1e6)
			}
		}()
	}
	go func() { panic(s.serve(listener)) }()
	fmt.Println(listener.Addr())
	_, _ = io.Copy(io.Discard, os.Stdin)
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	fmt.Println(memory.Sys)
	os.Exit(0)
}

func (s server) serve(listener net.Listener) error {
	guard, work := guards[s.Guard], s.handler()
	if s.Protocol != "grpc" {
		handler := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			work()
			w.WriteHeader(http.StatusOK)
		})
		quiet := log.New(io.Discard, "", 0) // A server that collapses runs out of files, and says so at each connection.
		return (&http.Server{Handler: guard.overHTTP(handler), Protocols: httpProtocols(s.Protocol), ErrorLog: quiet}).Serve(listener)
	}
	var handler grpc.UnaryHandler = func(context.Context, any) (any, error) {
		work()
		return new(emptypb.Empty), nil
	}
	info := &grpc.UnaryServerInfo{FullMethod: "/" + grpcService + "/" + grpcMethod}
	grpcServer := grpc.NewServer(grpc.UnaryInterceptor(guard.overGRPC()))
	grpcServer.RegisterService(&grpc.ServiceDesc{ServiceName: grpcService, Methods: []grpc.MethodDesc{{
		MethodName: grpcMethod,
		Handler: func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
			req := new(emptypb.Empty)
			if err := decode(req); err != nil {
				return nil, err
			}
			if intercept == nil {
				return handler(ctx, req)
			}
			return intercept(ctx, req, info, handler)
		},
	}}}, nil)
	return grpcServer.Serve(listener)
}

func httpProtocols(name string) *http.Protocols {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(name == "http1")
	protocols.SetUnencryptedHTTP2(name == "http2")
	return protocols
}

// handler returns work that, like much real work, goes on when its caller has left.
func (s server) handler() func() {
	if share := s.Instant; share > 0 {
		s.Instant = 0
		work := s.handler()
		return func() {
			if rand.Float64() >= share {
				work()
			}
		}
	}
	if s.Pool == 0 {
		return func() { compute(int(s.Work.Seconds() * s.StepsPerSecond)) }
	}
	pool := make(chan struct{}, s.Pool)
	return func() {
		pool <- struct{}{}
		time.Sleep(s.Work)
		<-pool
	}
}

var computed atomic.Uint64 // Keeps the compiler from removing the work.

func compute(steps int) {
	x := uint64(steps) | 1
	for range steps {
		x ^= x << 13
		x ^= x >> 7
		x ^= x << 17
	}
	computed.Store(x)
}

// stepsPerSecond takes the best of many short trials, since other programs can only slow one down.
func stepsPerSecond() (best float64) {
	const steps = 200_000
	for range 200 {
		start := time.Now()
		compute(steps)
		best = max(best, steps/time.Since(start).Seconds())
	}
	return best
}
