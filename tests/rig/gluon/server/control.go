package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ProtonMail/gluon/imap"
	"github.com/ProtonMail/gluon/rfc822"
)

type request struct {
	Op       string
	User     string
	Password string
	Mailbox  string
	Messages []arrival
	Delay    *float64
	Visible  bool
}

// arrival is mail that reaches Proton by some way other than IMAP.
type arrival struct {
	Raw     []byte
	Flags   []string
	Arrived time.Time
}

func (b *bridge) handle(req request) error {
	if req.Op == "add_user" {
		return b.addUser(req.User, req.Password)
	}
	a := b.Accounts[req.User]
	if a == nil {
		return fmt.Errorf("no user %q", req.User)
	}
	switch req.Op {
	case "deliver":
		return a.deliver(req.Mailbox, req.Messages)
	case "file_sent":
		return a.fileSent(req.Messages[0])
	case "settle":
		return a.poll()
	case "settle_if_prompt":
		if a.Delay == nil || *a.Delay > 0 {
			return nil
		}
		return a.poll()
	case "delay":
		a.setDelay(req.Delay)
		return nil
	case "show_all_mail":
		a.mu.Lock()
		defer a.mu.Unlock()
		a.HideAllMail = !req.Visible
		return nil
	case "resync":
		return b.resync(a)
	}
	return fmt.Errorf("no operation %q", req.Op)
}

func (b *bridge) addUser(address, password string) error {
	if b.Accounts[address] != nil {
		return fmt.Errorf("user %q exists", address)
	}
	a := &account{
		Address:   address,
		Password:  password,
		GluonID:   rand.Text(),
		Mailboxes: map[imap.MailboxID]string{},
		Messages:  map[imap.MessageID]*message{},
		Sends:     map[string]send{},
		Delay:     new(float64),
	}
	b.Accounts[address] = a
	return b.sync(a)
}

// resync throws Gluon's cache away and fills it again, as Bridge's "repair" does.
func (b *bridge) resync(a *account) error {
	defer a.setDelay(a.Delay)
	a.setDelay(nil)
	if err := a.poll(); err != nil {
		return err
	}
	if err := b.server.RemoveUser(context.Background(), a.GluonID, true); err != nil {
		return err
	}
	a.GluonID = rand.Text()
	return b.sync(a)
}

// sync fills an empty cache, latest message first.
func (b *bridge) sync(a *account) error {
	gate.Lock()
	defer gate.Unlock()
	var updates []imap.Update
	for _, fixed := range fixedMailboxes {
		updates = append(updates, imap.NewMailboxCreated(describe(fixed.id, string(fixed.id), fixed.attributes...)))
	}
	for id, name := range a.Mailboxes {
		updates = append(updates, imap.NewMailboxCreated(describe(id, name)))
	}
	var created []*imap.MessageCreated
	for _, m := range slices.SortedFunc(maps.Values(a.Messages), func(x, y *message) int { return y.Rank - x.Rank }) {
		a.keep(m)
		created = append(created, m.announce())
	}
	if err := b.load(a); err != nil {
		return err
	}
	return a.apply(append(updates, imap.NewMessagesCreated(false, created...))...)
}

// deliver shows the mail over IMAP at once, whatever the delay.
func (a *account) deliver(name string, arrivals []arrival) error {
	gate.Lock()
	defer gate.Unlock()
	update, err := a.receive(name, arrivals)
	if err != nil {
		return err
	}
	return a.apply(update)
}

func (a *account) receive(name string, arrivals []arrival) (imap.Update, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	mailbox, ok := a.find(name)
	if !ok {
		return nil, fmt.Errorf("no mailbox %q", name)
	}
	var messages []*message
	for _, mail := range arrivals {
		m, err := newMessage(mail, mailbox, homeOf(mailbox, inbox))
		if err != nil {
			return nil, err
		}
		messages = append(messages, m)
	}
	var created []*imap.MessageCreated
	for _, m := range messages {
		a.keep(m)
		created = append(created, m.announce())
	}
	return imap.NewMessagesCreated(false, created...), nil
}

// fileSent keeps the copy of a letter sent by SMTP. IMAP shows it after the next poll.
func (a *account) fileSent(mail arrival) error {
	hash, err := rfc822.GetMessageHash(mail.Raw)
	if err != nil {
		return err
	}
	m, err := newMessage(mail, sent, sent)
	if err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.keep(m)
	a.Sends[hash] = send{m.ID, time.Now()}
	a.changed(m.ID)
	return nil
}
