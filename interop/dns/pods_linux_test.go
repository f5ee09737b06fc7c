package dns

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"math/big"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const service = "search.prod.test"

func TestMain(m *testing.M) {
	if address := os.Getenv("POD_ADDRESS"); address != "" {
		if err := serve(address); err != nil {
			log.Fatal(err)
		}
		return
	}
	m.Run()
}

// certificate is the same in every process, and valid only for the service's name.
func certificate() tls.Certificate {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), DNSNames: []string{service}, NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		panic(err)
	}
	leaf, _ := x509.ParseCertificate(der)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

// serve is a pod's main. It prints its address, and finishes its requests after SIGTERM.
func serve(address string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	server := &http.Server{
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate()}},
		ErrorLog:  log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Host != service || r.TLS.ServerName != service {
				w.WriteHeader(http.StatusMisdirectedRequest)
			}
			_, _ = io.Copy(io.Discard, r.Body)
			time.Sleep(10 * time.Millisecond)
			w.Header().Set("Pod", listener.Addr().String()) // With no body, which a kill could cut.
		}),
	}
	go server.ServeTLS(listener, "", "") //nolint:errcheck // It ends with Shutdown.
	fmt.Println(listener.Addr())
	<-ctx.Done()
	return server.Shutdown(context.Background())
}

// A pod is a server process with an IP address of its own.
type pod struct {
	address netip.AddrPort
	process *os.Process
}

// startPod listens on 127.0.0.number. A port of zero is any.
func startPod(t *testing.T, number int, port uint16) *pod {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), fmt.Sprintf("POD_ADDRESS=127.0.0.%d:%d", number, port))
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	line, err := bufio.NewReader(out).ReadString('\n')
	require.NoError(t, err)
	return &pod{netip.MustParseAddrPort(strings.TrimSpace(line)), cmd.Process}
}
