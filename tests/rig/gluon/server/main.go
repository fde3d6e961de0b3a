// A stand-in for Proton Mail Bridge: Gluon, the IMAP engine inside Bridge, over an
// in-memory imitation of a Proton account. The test rig steers it with one JSON request
// per line on stdin. When stdin closes it saves the accounts and exits.
package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"io/fs"
	"log"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/ProtonMail/gluon"
	"github.com/ProtonMail/gluon/imap"
)

// bridge holds what must outlive a restart; Gluon keeps its own cache beside it.
type bridge struct {
	Accounts    map[string]*account
	UIDValidity uint32

	server *gluon.Server
}

// Generate never repeats a UIDVALIDITY, even across restarts.
func (b *bridge) Generate() (imap.UID, error) {
	return imap.UID(atomic.AddUint32(&b.UIDValidity, 1)), nil
}

func (b *bridge) load(a *account) error {
	a.updates = make(chan imap.Update)
	_, err := b.server.LoadUser(context.Background(), a, a.GluonID, []byte(a.GluonID))
	return err
}

func main() {
	listen := flag.String("listen", "127.0.0.1:1143", "IMAP address")
	dir := flag.String("dir", "", "folder for the accounts and Gluon's cache")
	cert := flag.String("cert", "", "certificate, as PEM")
	key := flag.String("key", "", "private key, as PEM")
	flag.Parse()

	saved := filepath.Join(*dir, "accounts.json")
	b := &bridge{Accounts: map[string]*account{}, UIDValidity: 100_000_000}
	if data, err := os.ReadFile(saved); !errors.Is(err, fs.ErrNotExist) {
		check(err)
		check(json.Unmarshal(data, b))
	}

	pair, err := tls.LoadX509KeyPair(*cert, *key)
	check(err)
	b.server, err = gluon.New(
		gluon.WithTLS(&tls.Config{Certificates: []tls.Certificate{pair}}),
		gluon.WithDataDir(filepath.Join(*dir, "store")),
		gluon.WithDatabaseDir(filepath.Join(*dir, "db")),
		gluon.WithVersionInfo(3, 24, 1, "Proton Mail Bridge", "TODO", "TODO"),
		gluon.WithUIDValidityGenerator(b),
		gluon.WithCmdProfiler(commandGate{}),
	)
	check(err)
	for _, a := range b.Accounts {
		check(b.load(a))
		a.setDelay(a.Delay)
	}

	listener, err := net.Listen("tcp", *listen)
	check(err)
	check(b.server.Serve(context.Background(), listener))

	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	check(out.Encode("")) // Each reply is the text of an error, or empty.
	for {
		var req request
		if err := in.Decode(&req); err == io.EOF {
			break
		} else {
			check(err)
		}
		reply := ""
		if err := b.handle(req); err != nil {
			reply = err.Error()
		}
		check(out.Encode(reply))
	}

	// With no change in flight, the accounts and Gluon's cache agree.
	gate.Lock()
	for _, a := range b.Accounts {
		a.mu.Lock()
	}
	data, err := json.Marshal(b)
	check(err)
	check(os.WriteFile(saved, data, 0o600))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
