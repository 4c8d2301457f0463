"""The class of each label that the public flow tables use.

The paper does not give its mapping. This one follows each data set's own grouping of its scenarios,
so the three web attacks of CIC-IDS-2018 stay together, although one of them guesses passwords.
"""

from certifier.data.sheets import plain

_LABELS = {
    "Normal": "Benign, Background, MQTT_Publish, MQTT, Thing_Speak, Wipro_bulb, Wipro_bulb_Dataset, "
    "Amazon-Alexa",
    "Probe": "PortScan, Probing, Infiltration - NMAP Portscan, NMAP_FIN_SCAN, NMAP_OS_DETECTION, "
    "NMAP_TCP_scan, NMAP_UDP_SCAN, NMAP_XMAS_TREE_SCAN",
    "DoS": "DoS attacks-GoldenEye, DoS attacks-Hulk, DoS attacks-SlowHTTPTest, DoS attacks-Slowloris, "
    "DDOS attack-HOIC, DDOS attack-LOIC-UDP, DDoS attacks-LOIC-HTTP, DDoS, DoS GoldenEye, DoS Hulk, "
    "DoS Slowhttptest, DoS slowloris, DDoS-HOIC, DDoS-LOIC-HTTP, DDoS-LOIC-UDP, DOS_SYN_Hping, "
    "DDOS_Slowloris",
    "CredentialAccess": "FTP-BruteForce, SSH-Bruteforce, FTP-Patator, SSH-Patator, Bruteforce, "
    "Bruteforce-XML, Metasploit_Brute_Force_SSH",
    "Exploitation": "Brute Force -Web, Brute Force -XSS, SQL Injection, WebAttack, Web Attack - Brute Force, "
    "Web Attack - XSS, Web Attack - Sql Injection, Heartbleed, Infilteration, Infiltration, Bot, "
    "Botnet Ares, XMRIGCC CryptoMiner, ARP_poisioning, ARP_poisoning",
}
_CLASS_BY_SPELLING = {
    plain(label): name for name, known in _LABELS.items() for label in [name, *known.split(",")]
}


def class_of(label: str) -> str | None:
    """The class of a published label or of a class's own name, in any case and punctuation."""
    return _CLASS_BY_SPELLING.get(plain(label))
