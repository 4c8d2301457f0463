"""People and scripts that log in to their own accounts."""

from lab import servers
from lab.benign import clients, programs
from lab.stage import Stage

TYPING = "for line in $(seq {}); do echo $line; sleep 0.7; done"


def logins(stage: Stage) -> None:
    """SSH, FTP and SMB logins with the odd mistyped password, and configuration management over SSH."""
    rng = stage.rng
    office = stage.subnet(40)
    for start in (servers.ssh, servers.ftp, servers.smb):
        start(office)
    bastion, git, backups, drop_box, mirror, archive, share, scans, *fleet = office.addresses
    for _ in range(10):
        desk = stage.subnet()
        stage.randomly(80, desk, programs.ssh, bastion, [TYPING.format(rng.randint(3, 30))], slips=0.25)
        stage.randomly(30, desk, programs.smb, share, slips=0.15)
        stage.randomly(90, desk, clients.transfer_files, archive, rng.randint(1, 5), slips=0.25)
    stage.every(4, stage.subnet(), programs.ssh, git, ["head -c 600 index.html"])
    stage.every(10, stage.subnet(), programs.ssh, backups, ["uptime"])
    stage.at(20, stage.subnet(), programs.ssh, backups, ["head -c 800000 /dev/zero"])
    tasks = ["uname -a", "cat page1.html; sleep 1", "true", "ls; sleep 2"]
    for managed, steps in ((fleet[:16], tasks), (fleet[16:18], tasks * 4)):
        controller, begin = stage.subnet(), rng.uniform(0, stage.seconds / 3)
        for number, server in enumerate(managed):
            stage.at(begin + number * 1.5, controller, programs.ssh, server, steps)
    stage.every(3, stage.subnet(), clients.transfer_files, drop_box, 0)
    for camera in stage.subnet(3).each():
        stage.every(rng.choice([5, 10, 15]), camera, clients.transfer_files, scans, 1, upload=5000)
    stage.every(70, stage.subnet(), clients.transfer_files, mirror, 90)
    stage.every(50, stage.subnet(), clients.transfer_files, fleet[-1], 25, upload=1500)
    stage.every(5, stage.subnet(), programs.smb, fleet[-2])


def mail(stage: Stage) -> None:
    """A busy mail server, a relay that delivers to many others, and clients that poll by IMAP and POP3."""
    rng = stage.rng
    post = stage.subnet(60)
    servers.smtp(post)
    servers.smtp(post, 587)
    servers.mailboxes(post)
    exchanger, submission, inboxes, hosted, tickets, webmail, *domains = post.addresses
    stage.randomly(0.6, stage.subnet(150), clients.send_mail, [exchanger])
    stage.randomly(1.2, stage.subnet(), clients.send_mail, domains)
    stage.randomly(2, stage.subnet(), clients.send_mail, [submission], 587, median=700)
    for _ in range(16):
        desk, interval, tls = stage.subnet(), rng.choice([15, 30, 60]), rng.random() < 0.7
        if rng.random() < 0.6:
            stage.every(interval, desk, clients.poll_imap, inboxes, tls, slips=0.06)
        else:
            stage.every(interval, desk, clients.poll_pop3, inboxes, tls)
    stage.randomly(2, stage.subnet(), clients.poll_imap, hosted, True)  # an office behind one address
    stage.randomly(1.5, stage.subnet(), clients.poll_imap, webmail, False)  # logs in for every click
    stage.every(5, stage.subnet(), clients.poll_pop3, tickets, False)
    stage.every(3, stage.subnet(), clients.poll_pop3, domains[0], True)
