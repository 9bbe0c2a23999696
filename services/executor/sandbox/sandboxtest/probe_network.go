//go:build linux

package sandboxtest

import (
	"bufio"
	"bytes"
	"context"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// ask prints the line with which each address answers.
func ask(network string, addresses []string) error {
	for _, address := range addresses {
		conn, err := net.Dial(network, address)
		if err != nil {
			return err
		}
		line, err := question(conn)
		if err != nil {
			return err
		}
		fmt.Print(line)
	}
	return nil
}

// question asks again over UDP, as a resolver does, since a VM's relay drops an answer that comes seconds late.
func question(conn net.Conn) (line string, err error) {
	for range 10 {
		if _, err := fmt.Fprintln(conn, "?"); err != nil {
			return "", err
		}
		if _, lossy := conn.(*net.UDPConn); lossy {
			_ = conn.SetReadDeadline(time.Now().Add(10 * time.Second)) // the read fails too
		}
		if line, err = bufio.NewReader(conn).ReadString('\n'); !errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
	}
	return line, err
}

// frugal makes half the system calls, each of which is dear in some guests.
var frugal = net.Dialer{KeepAlive: -1}

// burst is how often tell sends. So many fit a socket's queue.
const burst = 50

// tell sends, and waits for no answer.
func tell(network, address string) error {
	for range burst {
		conn, err := frugal.Dial(network, address)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintln(conn, "!"); err != nil {
			return err
		}
	}
	return nil
}

// ping tries an echo request on both kinds of socket that can send one, and prints how each went.
func ping(addr netip.Addr) {
	request := []byte{8, 0, 0xf7, 0xff, 0, 0, 0, 0} // with its checksum
	for _, kind := range []int{unix.SOCK_DGRAM, unix.SOCK_RAW} {
		fd, err := unix.Socket(unix.AF_INET, kind, unix.IPPROTO_ICMP)
		if err == nil {
			err = unix.Sendto(fd, request, 0, &unix.SockaddrInet4{Addr: addr.As4()})
		}
		if err == nil {
			fmt.Println("sent")
		} else {
			fmt.Println("refused")
		}
	}
}

// serveSelf listens at every address of a port, for TCP and UDP, and then asks the given addresses.
func serveSelf(port, addresses string) error {
	listener, err := net.Listen("tcp", ":"+port)
	if err != nil {
		return err
	}
	packets, err := net.ListenPacket("udp", ":"+port)
	if err != nil {
		return err
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			fmt.Fprintln(conn, "own")
		}
	}()
	go func() {
		if _, from, err := packets.ReadFrom(make([]byte, 2)); err == nil {
			_, _ = packets.WriteTo([]byte("own\n"), from)
		}
	}()
	return errors.Join(ask("udp", []string{"127.0.0.1:" + port}), ask("tcp", strings.Split(addresses, ",")))
}

// shareListeners tries to bind each port on which the box has a socket that is not the guest's, and
// prints those that it could.
func shareListeners() {
	sharing := net.ListenConfig{Control: func(_, _ string, c syscall.RawConn) error {
		return c.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
			_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1)
		})
	}}
	for _, table := range []string{"tcp", "tcp6", "udp", "udp6"} {
		content, _ := os.ReadFile("/proc/net/" + table) // a kernel may lack IPv6
		for line := range strings.Lines(string(content)) {
			_, hex, _ := strings.Cut(strings.Fields(line)[1], ":")
			port, err := strconv.ParseUint(hex, 16, 16)
			if err != nil {
				continue // the heading
			}
			for _, host := range []string{"", "192.0.2.1"} {
				address := net.JoinHostPort(host, strconv.Itoa(int(port)))
				if table[:3] == "tcp" {
					_, err = sharing.Listen(context.Background(), "tcp", address)
				} else {
					_, err = sharing.ListenPacket(context.Background(), "udp", address)
				}
				if err == nil {
					fmt.Println(table, address)
				}
			}
		}
	}
}

// floodSize is more connections than a driver may hold for one guest.
const floodSize = 2200

// flood holds connections open, and prints how many were served.
func flood(address string) error {
	var served []net.Conn
	for range floodSize {
		conn, err := frugal.Dial("tcp", address)
		if errors.Is(err, unix.ECONNRESET) {
			continue
		} else if err != nil {
			return err
		}
		if _, err := conn.Read(make([]byte, 1)); err == nil {
			served = append(served, conn)
		}
	}
	fmt.Print(len(served))
	return nil
}

// addRoute asks for an empty route, which only a privileged caller would be told is not valid.
func addRoute() error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	header := unix.NlMsghdr{Len: unix.SizeofNlMsghdr + unix.SizeofRtMsg, Type: unix.RTM_NEWROUTE, Flags: unix.NLM_F_REQUEST | unix.NLM_F_ACK}
	message := make([]byte, 1<<10)
	if _, err := binary.Encode(message, binary.NativeEndian, header); err != nil {
		return err
	}
	if _, err := unix.Write(fd, message[:header.Len]); err != nil {
		return err
	}
	if _, err := unix.Read(fd, message); err != nil {
		return err
	}
	return unix.Errno(-int32(binary.NativeEndian.Uint32(message[unix.SizeofNlMsghdr:])))
}

// patientClient is for a guest whose processor is emulated, on a busy machine. It reads the trusted roots first,
// so that the gateway does not wait for that, and has no time limit of its own.
func patientClient() *http.Client {
	os.Setenv("SSL_CERT_DIR", os.DevNull) // the bundle has all that the folder has, twice over
	_, _ = x509.SystemCertPool()          // a handshake would meet the same failure
	return &http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true}}
}

func fetch(url string) error {
	response, err := patientClient().Get(url) //nolint:gosec,noctx // The suite names the address, and bounds the command.
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(os.Stdout, response.Body)
	return err
}

// request sends its input with each pair of a method and a URL, and prints each answer after its status.
func request(pairs []string) error {
	input, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	client := patientClient()
	for pair := range slices.Chunk(pairs, 2) {
		req, err := http.NewRequestWithContext(context.Background(), pair[0], pair[1], bytes.NewReader(input))
		if err != nil {
			return err
		}
		response, err := client.Do(req)
		if err != nil {
			return err
		}
		body, err := io.ReadAll(response.Body)
		if err := errors.Join(err, response.Body.Close()); err != nil {
			return err
		}
		fmt.Printf("%d %s\n", response.StatusCode, body)
	}
	return nil
}
