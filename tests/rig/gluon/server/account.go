package main

import (
	"crypto/rand"
	"encoding/base64"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ProtonMail/gluon/imap"
)

// A fixed mailbox's id is its name. The ids of the owner's mailboxes start with their root.
const (
	inbox     imap.MailboxID = "INBOX"
	drafts    imap.MailboxID = "Drafts"
	sent      imap.MailboxID = "Sent"
	starred   imap.MailboxID = "Starred"
	archive   imap.MailboxID = "Archive"
	spam      imap.MailboxID = "Spam"
	trash     imap.MailboxID = "Trash"
	allMail   imap.MailboxID = "All Mail"
	scheduled imap.MailboxID = "Scheduled"
	folders   imap.MailboxID = "Folders"
	labels    imap.MailboxID = "Labels"
)

var fixedMailboxes = []struct {
	id         imap.MailboxID
	attributes []string
}{
	{inbox, []string{imap.AttrNoInferiors}},
	{drafts, []string{imap.AttrNoInferiors, imap.AttrDrafts}},
	{sent, []string{imap.AttrNoInferiors, imap.AttrSent}},
	{starred, []string{imap.AttrNoInferiors, imap.AttrFlagged}},
	{archive, []string{imap.AttrNoInferiors, imap.AttrArchive}},
	{spam, []string{imap.AttrNoInferiors, imap.AttrJunk}},
	{trash, []string{imap.AttrNoInferiors, imap.AttrTrash}},
	{allMail, []string{imap.AttrNoInferiors, imap.AttrAll}},
	{scheduled, []string{imap.AttrNoInferiors}},
	{folders, []string{imap.AttrNoSelect}},
	{labels, []string{imap.AttrNoSelect}},
}

func describe(id imap.MailboxID, name string, attributes ...string) imap.Mailbox {
	flags := imap.NewFlagSet(imap.FlagSeen, imap.FlagFlagged)
	if id != allMail {
		flags = flags.Add(imap.FlagDeleted).Add(imap.ForwardFlagList...)
	}
	return imap.Mailbox{
		ID:             id,
		Name:           strings.Split(name, "/"),
		Flags:          flags,
		PermanentFlags: flags,
		Attributes:     imap.NewFlagSet(attributes...),
	}
}

func isLabel(id imap.MailboxID) bool {
	return strings.HasPrefix(string(id), string(labels)+":")
}

func isView(id imap.MailboxID) bool { return id == allMail || id == scheduled }

func isRoot(id imap.MailboxID) bool { return id == folders || id == labels }

// account is the state on Proton's side. Gluon's cache learns of it only through the
// replies to its own calls, and through polls.
type account struct {
	Address     string
	Password    string
	GluonID     string
	Mailboxes   map[imap.MailboxID]string // the owner's folders and labels, by full name
	Messages    map[imap.MessageID]*message
	Sends       map[string]send // by Gluon's hash of the letter
	HideAllMail bool
	LastRank    int

	Changed []imap.MessageID // since the last poll
	Removed []imap.MailboxID // since the last poll
	Delay   *float64         // seconds from a change to its poll; nil holds polls back

	mu      sync.Mutex
	timer   *time.Timer
	updates chan imap.Update
}

type send struct {
	ID imap.MessageID
	At time.Time
}

func (a *account) find(name string) (imap.MailboxID, bool) {
	for _, fixed := range fixedMailboxes {
		if string(fixed.id) == name && !isRoot(fixed.id) {
			return fixed.id, true
		}
	}
	for id, known := range a.Mailboxes {
		if known == name {
			return id, true
		}
	}
	return "", false
}

func (a *account) keep(m *message) {
	a.LastRank++
	m.Rank = a.LastRank
	a.Messages[m.ID] = m
}

type message struct {
	ID      imap.MessageID
	Literal []byte
	Arrived time.Time
	Rank    int              // its place in the order that Gluon learnt of the messages
	Home    imap.MailboxID   // INBOX for received mail, Sent for sent mail, or Drafts
	Folder  imap.MailboxID   // empty when the message is in no folder
	Tags    []imap.MailboxID // labels and Starred

	Seen, Answered, Forwarded bool
	Announced                 bool // Gluon has the message
}

func homeOf(mailbox, otherwise imap.MailboxID) imap.MailboxID {
	if mailbox == inbox || mailbox == sent || mailbox == drafts {
		return mailbox
	}
	return otherwise
}

func newMessage(mail arrival, mailbox, home imap.MailboxID) (*message, error) {
	random := make([]byte, 64)
	rand.Read(random)
	flags := imap.NewFlagSet(mail.Flags...)
	m := &message{
		ID:       imap.MessageID(base64.URLEncoding.EncodeToString(random)),
		Arrived:  mail.Arrived.Truncate(time.Second),
		Home:     home,
		Answered: flags.Contains(imap.FlagAnswered),
	}
	if mailbox != allMail {
		m.enter(mailbox)
	}
	m.Seen = flags.Contains(imap.FlagSeen)
	if flags.Contains(imap.FlagFlagged) {
		m.enter(starred)
	}
	var err error
	if m.Literal, err = stamp(mail.Raw, m.ID, m.Arrived); err != nil {
		return nil, err
	}
	_, err = imap.NewParsedMessage(m.Literal)
	return m, err
}

func (m *message) enter(mailbox imap.MailboxID) {
	switch {
	case mailbox == starred || isLabel(mailbox):
		if !slices.Contains(m.Tags, mailbox) {
			m.Tags = append(m.Tags, mailbox)
		}
	case mailbox == inbox || mailbox == sent || mailbox == drafts:
		// Which of the three a message lands in depends on the message, not on the request.
		m.Folder = m.Home
	case mailbox == trash || mailbox == spam:
		// What Proton's web client expects of the server. Proton's fake API keeps all of these.
		m.Folder, m.Tags = mailbox, nil
		m.Seen = m.Seen || mailbox == trash
	default:
		m.Folder = mailbox
	}
}

func (m *message) leave(mailbox imap.MailboxID) {
	if m.Folder == mailbox {
		m.Folder = ""
	}
	m.Tags = slices.DeleteFunc(m.Tags, func(tag imap.MailboxID) bool { return tag == mailbox })
}

func (m *message) mailboxes() []imap.MailboxID {
	ids := append([]imap.MailboxID{allMail}, m.Tags...)
	if m.Folder != "" {
		ids = append(ids, m.Folder)
	}
	return ids
}

func (m *message) summary() imap.Message {
	flags := imap.NewFlagSet().
		Set(imap.FlagSeen, m.Seen).
		Set(imap.FlagFlagged, slices.Contains(m.Tags, starred)).
		Set(imap.FlagDraft, m.Home == drafts).
		Set(imap.FlagAnswered, m.Answered)
	if m.Forwarded {
		flags = flags.Add(imap.ForwardFlagList...)
	}
	return imap.Message{ID: m.ID, Flags: flags, Date: m.Arrived}
}

func (m *message) announce() *imap.MessageCreated {
	parsed, err := imap.NewParsedMessage(m.Literal)
	check(err) // newMessage has parsed the same bytes
	m.Announced = true
	return &imap.MessageCreated{
		Message:       m.summary(),
		Literal:       m.Literal,
		MailboxIDs:    m.mailboxes(),
		ParsedMessage: parsed,
	}
}
