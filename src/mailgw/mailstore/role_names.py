"""What providers and mail apps call each role, for servers that do not mark roles."""

from mailgw.model.roles import Role

# RFC 6154 and RFC 8457.
ROLE_ATTRIBUTES = {
    "\\sent": Role.SENT,
    "\\drafts": Role.DRAFTS,
    "\\archive": Role.ARCHIVE,
    "\\trash": Role.TRASH,
    "\\junk": Role.SPAM,
    "\\all": Role.ALL,
    "\\flagged": Role.STARRED,
    "\\important": Role.IMPORTANT,
}

_NAMES = {
    Role.SENT: """Sent, Sent Items, Sent Messages, Sent Mail, sent-mail, Gesendet,
        Gesendete Elemente, Gesendete Objekte, Envoyés, Éléments envoyés, Messages envoyés,
        Enviados, Elementos enviados, Itens Enviados, Enviadas, Posta inviata, Inviata, Inviati,
        Verzonden, Verzonden items, Skickat, Skickade objekt, Sendt, Sendt post, Sendte elementer,
        Lähetetyt, Wysłane, Elementy wysłane, Odeslané, Odeslaná pošta, Elküldött elemek,
        Gönderilmiş Öğeler, Отправленные, Надіслані, Απεσταλμένα, 已发送, 已发送邮件, 寄件備份,
        送信済み, 送信済みアイテム, 보낸 편지함, 보낸편지함""",
    Role.DRAFTS: """Drafts, Draft, Entwürfe, Brouillons, Borradores, Rascunhos, Bozze, Concepten,
        Utkast, Kladder, Luonnokset, Kopie robocze, Wersje robocze, Koncepty, Piszkozatok,
        Taslaklar, Черновики, Чернетки, Πρόχειρα, 草稿箱, 草稿, 下書き, 임시 보관함, 임시보관함""",
    Role.ARCHIVE: """Archive, Archives, Archiv, Archivo, Arquivo, Archivio, Archief, Arkiv,
        Arkisto, Archiwum, Archívum, Arşiv, Архив, Архів, 归档, 存档, 封存, アーカイブ, 보관함""",
    Role.TRASH: """Trash, Deleted Items, Deleted Messages, Deleted, Bin, Papierkorb, Gelöscht,
        Gelöschte Elemente, Gelöschte Objekte, Corbeille, Éléments supprimés, Papelera,
        Elementos eliminados, Lixeira, Itens Excluídos, Cestino, Posta eliminata, Prullenbak,
        Verwijderde items, Papperskorg, Papperskorgen, Borttaget, Papirkurv, Slettet post,
        Roskakori, Kosz, Elementy usunięte, Koš, Odstraněná pošta, Törölt elemek, Çöp Kutusu,
        Silinmiş Öğeler, Корзина, Удаленные, Удалённые, Кошик, 已删除, 已删除邮件, 垃圾桶, ゴミ箱,
        削除済みアイテム, 휴지통, 지운 편지함""",
    Role.SPAM: """Junk, Spam, Junk Email, Junk E-mail, Junk Mail, Bulk Mail, Bulk, Spamverdacht,
        Junk-E-Mail, Indésirables, Courrier indésirable, Pourriel, Correo no deseado,
        Lixo Eletrônico, Posta indesiderata, Ongewenste e-mail, Skräppost, Uønsket post,
        Søppelpost, Roskaposti, Wiadomości-śmieci, Nevyžádaná pošta, Levélszemét, Gereksiz,
        Спам, Нежелательная почта, 垃圾邮件, 垃圾郵件, 迷惑メール, 스팸편지함, 정크 메일""",
    Role.ALL: "All Mail",
}

# The commonest name comes first, and wins where a server has several.
ROLE_NAMES = {role: [name.strip() for name in names.split(",")] for role, names in _NAMES.items()}
