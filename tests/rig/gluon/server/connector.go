package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/ProtonMail/gluon/connector"
	"github.com/ProtonMail/gluon/imap"
	"github.com/ProtonMail/gluon/rfc5322"
	"github.com/ProtonMail/gluon/rfc822"
)

// This file is what Gluon calls while it runs an IMAP command.

type cache = connector.IMAPStateWrite

var (
	errRefused   = connector.ErrOperationNotAllowed
	errNoMessage = errors.New("message does not exist")
	errNoLabel   = errors.New("no such label")
)

const sendMemory = 30 * time.Minute

func (a *account) Init(context.Context, connector.IMAPState) error { return nil }

func (a *account) Close(context.Context) error { return nil }

func (a *account) GetUpdates() <-chan imap.Update { return a.updates }

func (a *account) Authorize(_ context.Context, username string, password []byte) bool {
	return strings.EqualFold(username, a.Address) && string(password) == a.Password
}

func (a *account) GetMailboxVisibility(_ context.Context, id imap.MailboxID) imap.MailboxVisibility {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case id == scheduled:
		return imap.HiddenIfEmpty
	case id == allMail && a.HideAllMail:
		return imap.Hidden
	}
	return imap.Visible
}

func checkName(name []string) error {
	root := imap.MailboxID(name[0])
	if len(name) < 2 || !isRoot(root) {
		return fmt.Errorf("invalid mailbox name %q: %w", name, errRefused)
	}
	if root == labels && len(name) > 2 {
		return fmt.Errorf("a label cannot have children: %w", errRefused)
	}
	return nil
}

func (a *account) CreateMailbox(_ context.Context, _ cache, name []string) (imap.Mailbox, error) {
	if err := checkName(name); err != nil {
		return imap.Mailbox{}, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	full := strings.Join(name, "/")
	if _, taken := a.find(full); taken {
		return imap.Mailbox{}, fmt.Errorf("%q already exists", path.Base(full))
	}
	id := imap.MailboxID(name[0] + ":" + rand.Text())
	a.Mailboxes[id] = full
	return describe(id, full), nil
}

func within(name, top string) bool { return strings.HasPrefix(name+"/", top+"/") }

func (a *account) UpdateMailboxName(_ context.Context, _ cache, id imap.MailboxID, name []string) error {
	if err := checkName(name); err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	old := a.Mailboxes[id]
	if !within(old, name[0]) { // a fixed mailbox, or a change between folder and label
		return errNoLabel
	}
	for other, full := range a.Mailboxes {
		if within(full, old) {
			a.Mailboxes[other] = strings.Join(name, "/") + full[len(old):]
		}
	}
	return nil
}

// DeleteMailbox takes subfolders along. Their mail stays in All Mail.
func (a *account) DeleteMailbox(_ context.Context, _ cache, id imap.MailboxID) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	top, ok := a.Mailboxes[id]
	if !ok {
		return errNoLabel
	}
	for doomed, full := range a.Mailboxes {
		if within(full, top) {
			delete(a.Mailboxes, doomed)
			a.Removed = append(a.Removed, doomed)
			for _, m := range a.Messages {
				m.leave(doomed)
			}
		}
	}
	a.schedulePoll()
	return nil
}

func (a *account) GetMessageLiteral(_ context.Context, id imap.MessageID) ([]byte, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if m := a.Messages[id]; m != nil {
		return m.Literal, nil
	}
	return nil, errNoMessage
}

// CreateMessage serves APPEND, whose date argument Bridge ignores.
func (a *account) CreateMessage(
	_ context.Context, _ cache, mailbox imap.MailboxID, literal []byte, flags imap.FlagSet, _ time.Time,
) (imap.Message, []byte, error) {
	if isView(mailbox) || isRoot(mailbox) {
		return imap.Message{}, nil, errRefused
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	m, err := a.importMessage(mailbox, literal, flags)
	if err != nil {
		return imap.Message{}, nil, err
	}
	m.Announced = true
	a.keep(m)
	a.changed(m.ID)
	return m.summary(), m.Literal, nil
}

func (a *account) importMessage(mailbox imap.MailboxID, literal []byte, flags imap.FlagSet) (*message, error) {
	hash, err := rfc822.GetMessageHash(literal)
	if err != nil {
		return nil, err
	}
	if recent := a.Sends[hash]; time.Since(recent.At) < sendMemory && a.Messages[recent.ID] != nil {
		return a.Messages[recent.ID], nil
	}
	if mailbox == drafts {
		draft, err := rebuildDraft(literal, a.Address)
		if err != nil {
			return nil, err
		}
		return newMessage(arrival{draft, []string{imap.FlagSeen}, time.Now()}, drafts, drafts)
	}
	header, err := rfc822.Parse(literal).ParseHeader()
	if err != nil {
		return nil, err
	}
	arrived, err := rfc5322.ParseDateTime(header.Get("Date"))
	if err != nil {
		arrived = time.Now()
	}
	home := sent
	if header.Has("Received") {
		home = inbox
	}
	return newMessage(arrival{literal, flags.ToSlice(), arrived}, mailbox, homeOf(mailbox, home))
}

// each changes the messages that Proton still has, and passes over the rest.
func (a *account) each(ids []imap.MessageID, change func(*message)) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, id := range ids {
		if m := a.Messages[id]; m != nil {
			change(m)
		}
		a.changed(id)
	}
	return nil
}

func (a *account) AddMessagesToMailbox(_ context.Context, _ cache, ids []imap.MessageID, to imap.MailboxID) error {
	if isView(to) || isRoot(to) {
		return errRefused
	}
	return a.each(ids, func(m *message) { m.enter(to) })
}

// RemoveMessagesFromMailbox serves EXPUNGE. Gluon also calls it before a COPY or MOVE into
// a mailbox that already holds the message.
func (a *account) RemoveMessagesFromMailbox(_ context.Context, _ cache, ids []imap.MessageID, from imap.MailboxID) error {
	if isView(from) {
		return errRefused
	}
	return a.each(ids, func(m *message) {
		m.leave(from)
		if (from == trash || from == drafts) && m.Folder == "" && len(m.Tags) == 0 {
			delete(a.Messages, m.ID)
		}
	})
}

func (a *account) MoveMessages(_ context.Context, _ cache, ids []imap.MessageID, from, to imap.MailboxID) (bool, error) {
	ends := []imap.MailboxID{from, to}
	if isView(from) || isView(to) || isRoot(to) || slices.Contains(ends, inbox) && slices.Contains(ends, sent) {
		return false, errRefused
	}
	// Bridge counts Starred as a folder here.
	leavesSource := isLabel(from) || !isLabel(to)
	return leavesSource, a.each(ids, func(m *message) {
		m.enter(to)
		if leavesSource {
			m.leave(from)
		}
	})
}

func (a *account) MarkMessagesSeen(_ context.Context, _ cache, ids []imap.MessageID, seen bool) error {
	return a.each(ids, func(m *message) { m.Seen = seen })
}

func (a *account) MarkMessagesForwarded(_ context.Context, _ cache, ids []imap.MessageID, forwarded bool) error {
	return a.each(ids, func(m *message) { m.Forwarded = forwarded })
}

func (a *account) MarkMessagesFlagged(_ context.Context, _ cache, ids []imap.MessageID, flagged bool) error {
	if flagged {
		return a.each(ids, func(m *message) { m.enter(starred) })
	}
	return a.each(ids, func(m *message) { m.leave(starred) })
}
