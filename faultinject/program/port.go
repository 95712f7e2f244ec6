package program

import (
	"fmt"
	"net"
)

// claimPort finds a free TCP port, and holds its number in UDP until the claim is
// closed. The TCP port stays free while its server loads, and again once that has
// died. Without the claim another case, of this process or another, could be given
// it then, and be judged on the wrong server's replies.
func claimPort() (claim net.PacketConn, port string, err error) {
	for range 100 {
		var listener net.Listener
		if listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			break
		}
		address := listener.Addr().String()
		claim, err = net.ListenPacket("udp", address)
		listener.Close()
		if err == nil {
			_, port, err = net.SplitHostPort(address)
			return claim, port, err
		}
	}
	return nil, "", fmt.Errorf("no port is free for the server: %w", err)
}
