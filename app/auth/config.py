"""The addresses and login method of a server."""

import ipaddress
import re
from dataclasses import dataclass

from ebm_engine.errors import InputError


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True)
class AccessConfig:
    """A server's addresses and authentication method: an access token, or a trusted proxy's user header."""

    host: str = "127.0.0.1"
    #: The URL path under which a proxy serves the app. The proxy may forward requests with or without this prefix.
    #: "{port}" is replaced with the port.
    prefix: str = "/"
    #: The host names in users' URLs, with the port if it is not the default.
    public_hosts: tuple[str, ...] = ()
    #: The header in which one of `proxies` sends the user name.
    user_header: str | None = None
    proxies: tuple[str, ...] = ()
    #: Whether the server is reachable only through a proxy with an unknown host name, as on JupyterHub.
    is_proxied: bool = False
    #: A token that is valid only while this process runs, and that replaces the data directory's token.
    temporary_token: str | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"/([\w.~@%+-]+/)*", self.prefix.replace("{port}", "0"), re.ASCII):
            raise InputError(
                f"The URL prefix must be a path that starts and ends with '/', such as /ebm/, got '{self.prefix}'."
            )
        for name in self.public_hosts:
            if "/" in name:
                raise InputError(
                    f"--public-host must be a host name without https://, such as ebm.example.org, got '{name}'."
                )
        if bool(self.user_header) != bool(self.proxies):
            raise InputError(
                "--user-header and --trusted-proxy must be used together; otherwise any client could set the header."
            )
        if self.user_header and not self.public_hosts:
            raise InputError("--user-header requires --public-host, the host name in users' URLs.")
        for proxy in self.proxies:
            try:
                if ipaddress.ip_network(proxy).prefixlen == 0:
                    raise ValueError
            except ValueError:
                raise InputError(
                    f"--trusted-proxy must be a specific IP address or network, got '{proxy}'."
                ) from None

    @property
    def is_shared(self) -> bool:
        return not is_loopback(self.host) or bool(self.public_hosts) or self.is_proxied
