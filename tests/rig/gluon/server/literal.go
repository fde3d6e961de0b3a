package main

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"fmt"
	"mime/quotedprintable"
	"strings"
	"time"

	"github.com/ProtonMail/gluon/imap"
	"github.com/ProtonMail/gluon/rfc822"
)

// stamp sets the headers that Bridge gives every message, in place of any that a sender wrote.
func stamp(literal []byte, id imap.MessageID, arrived time.Time) ([]byte, error) {
	// Bridge drops an mbox separator, which Gluon cannot parse.
	if bytes.HasPrefix(literal, []byte("From ")) {
		_, literal, _ = bytes.Cut(literal, []byte("\n"))
	}
	header, err := rfc822.Parse(literal).ParseHeader()
	if err != nil {
		return nil, err
	}
	own := fmt.Sprintf("<%s@protonmail.internalid>", id)
	fields := [][2]string{
		{"X-Pm-Internal-Id", string(id)},
		{"X-Pm-Date", arrived.UTC().Format(time.RFC1123Z)},
		{"References", strings.TrimSpace(header.Get("References") + " " + own)},
	}
	if external := header.Get("Message-Id"); external != "" {
		fields = append(fields, [2]string{"X-Pm-External-Id", external})
	} else {
		fields = append(fields, [2]string{"Message-Id", own})
	}
	for _, field := range fields {
		for size := -1; size != len(literal); {
			size = len(literal)
			if literal, err = rfc822.EraseHeaderValue(literal, field[0]); err != nil {
				return nil, err
			}
		}
		if literal, err = rfc822.SetHeaderValue(literal, field[0], field[1]); err != nil {
			return nil, err
		}
	}
	return literal, nil
}

// letter is as much of a draft's content as Proton keeps.
type letter struct {
	plain, html *rfc822.Section
	attachments []*rfc822.Section
}

func (l *letter) collect(part *rfc822.Section) error {
	kind, _, err := part.ContentType()
	if err != nil {
		return err
	}
	header, err := part.ParseHeader()
	if err != nil {
		return err
	}
	attached := strings.HasPrefix(strings.ToLower(header.Get("Content-Disposition")), "attachment")
	switch {
	case kind.IsMultiPart():
		children, err := part.Children()
		for _, child := range children {
			err = cmp.Or(err, l.collect(child))
		}
		return err
	case kind == rfc822.TextPlain && !attached && l.plain == nil:
		l.plain = part
	case kind == rfc822.TextHTML && !attached && l.html == nil:
		l.html = part
	default:
		l.attachments = append(l.attachments, part)
	}
	return nil
}

func (l *letter) writeBody(out *bytes.Buffer) (err error) {
	kind, charset, text := rfc822.TextPlain, "", []byte{}
	if body := cmp.Or(l.html, l.plain); body != nil {
		var params map[string]string
		kind, params, _ = body.ContentType()
		charset = params["charset"]
		if text, err = body.DecodedBody(); err != nil {
			return err
		}
	}
	fmt.Fprintf(out, "Content-Type: %s; charset=%s\r\n", kind, cmp.Or(charset, "utf-8"))
	out.WriteString("Content-Transfer-Encoding: quoted-printable\r\n\r\n")
	encoder := quotedprintable.NewWriter(out)
	encoder.Write(text)
	return encoder.Close()
}

// rebuildDraft keeps the subject, recipients, Message-ID, attachments and one body (HTML if
// there is any). Every other header is lost, In-Reply-To and References among them.
func rebuildDraft(literal []byte, sender string) ([]byte, error) {
	root := rfc822.Parse(literal)
	header, err := root.ParseHeader()
	if err != nil {
		return nil, err
	}
	var content letter
	if err := content.collect(root); err != nil {
		return nil, err
	}

	out := new(bytes.Buffer)
	fmt.Fprintf(out, "From: <%s>\r\nDate: %s\r\n", sender, time.Now().Format(time.RFC1123Z))
	for _, name := range []string{"Subject", "To", "Cc", "Bcc", "Message-Id"} {
		out.Write(header.GetLine(name))
	}
	out.WriteString("Mime-Version: 1.0\r\n")
	if len(content.attachments) == 0 {
		err := content.writeBody(out)
		return out.Bytes(), err
	}

	boundary := rand.Text()
	fmt.Fprintf(out, "Content-Type: multipart/mixed; boundary=%s\r\n\r\n--%[1]s\r\n", boundary)
	if err := content.writeBody(out); err != nil {
		return nil, err
	}
	for _, part := range content.attachments {
		fmt.Fprintf(out, "\r\n--%s\r\n%s", boundary, part.Literal())
	}
	fmt.Fprintf(out, "\r\n--%s--\r\n", boundary)
	return out.Bytes(), nil
}
