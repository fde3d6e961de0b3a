package main

import (
	"errors"
	"log"
	"slices"
	"sync"
	"time"

	"github.com/ProtonMail/gluon/imap"
	"github.com/ProtonMail/gluon/profiling"
)

// Bridge learns the side effects of a command by polling Proton for events, and then
// hands Gluon the whole state of each changed message. So does this file.

// gate keeps polls and writing commands apart. A poll overtaken by a command would put the
// message back for a moment, and so renumber it. Bridge has that race once in 20 seconds;
// polling after every command would make it the rule.
var gate sync.RWMutex

// commandGate uses Gluon's profiling hook, the only one that brackets a whole command.
type commandGate struct{}

var writingCommands = []int{
	profiling.CmdTypeAppend, profiling.CmdTypeExpunge, profiling.CmdTypeClose,
	profiling.CmdTypeCreate, profiling.CmdTypeRename, profiling.CmdTypeDelete,
	profiling.CmdTypeCopy, profiling.CmdTypeMove, profiling.CmdTypeStore,
	profiling.CmdTypeUIDCopy, profiling.CmdTypeUIDMove, profiling.CmdTypeUIDStore,
}

func (g commandGate) New() profiling.CmdProfiler { return g }

func (commandGate) Collect(profiling.CmdProfiler) {}

func (commandGate) Start(command int) {
	if slices.Contains(writingCommands, command) {
		gate.RLock()
	}
}

func (commandGate) Stop(command int) {
	if slices.Contains(writingCommands, command) {
		gate.RUnlock()
	}
}

// changed, schedulePoll and cancelPoll need a.mu held.
func (a *account) changed(id imap.MessageID) {
	a.Changed = append(a.Changed, id)
	a.schedulePoll()
}

func (a *account) schedulePoll() {
	if a.timer != nil || a.Delay == nil || len(a.Changed)+len(a.Removed) == 0 {
		return
	}
	a.timer = time.AfterFunc(time.Duration(*a.Delay*float64(time.Second)), func() {
		if err := a.poll(); err != nil {
			log.Print(err)
		}
	})
}

func (a *account) cancelPoll() {
	if a.timer != nil {
		a.timer.Stop()
		a.timer = nil
	}
}

func (a *account) setDelay(seconds *float64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.Delay = seconds
	a.cancelPoll()
	a.schedulePoll()
}

func (a *account) poll() error {
	gate.Lock()
	defer gate.Unlock()
	return a.apply(a.takeEvents()...)
}

func (a *account) takeEvents() (updates []imap.Update) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.cancelPoll()
	for _, id := range a.Removed {
		updates = append(updates, imap.NewMailboxDeleted(id))
	}
	done := map[imap.MessageID]bool{}
	for _, id := range a.Changed {
		switch m := a.Messages[id]; {
		case done[id]:
		case m == nil:
			updates = append(updates, imap.NewMessagesDeleted(id))
		case !m.Announced:
			updates = append(updates, imap.NewMessagesCreated(false, m.announce()))
		default:
			updates = append(updates, imap.NewMessageMailboxesUpdated(id, m.mailboxes(), m.summary().Flags))
		}
		done[id] = true
	}
	a.Changed, a.Removed = nil, nil
	return updates
}

func (a *account) apply(updates ...imap.Update) (failures error) {
	for _, update := range updates {
		a.updates <- update
		err, _ := update.Wait()
		failures = errors.Join(failures, err)
	}
	return failures
}
