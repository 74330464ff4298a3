/** What the Rust client borrows from the browser: downloads, and files kept in IndexedDB. */

const DATABASE = "sotto";
const DATABASE_VERSION = 1;
/** The database's one object store, which maps each file's name to a File. */
const FILES = "files";

/** A download that has started. */
interface Body {
  /** The response's HTTP status. */
  status: number;
  /** The next bytes to arrive, or undefined at the end. Rejects if the connection is lost. */
  next(): Promise<Uint8Array | undefined>;
  /** Stops the download. */
  cancel(): void;
}

/** `client/src/platform/web.rs` calls these methods. Each rejects with the browser's own error. */
export class Browser {
  /** Opened at its first use. */
  #database: Promise<IDBDatabase> | undefined;

  /** Starts a download from `offset` on. With `fresh`, caches on the way are asked not to answer. */
  async open(url: string, offset: number, fresh: boolean): Promise<Body> {
    const response = await fetch(url, {
      headers: offset > 0 ? { Range: `bytes=${offset}-` } : {},
      cache: fresh ? "reload" : "default",
      credentials: "omit",
    });
    const reader = response.body?.getReader();
    return {
      status: response.status,
      next: async () => (await reader?.read())?.value,
      cancel: () => void reader?.cancel().catch(() => {}),
    };
  }

  /** A file's bytes, or undefined if there is no such file. */
  async read(name: string): Promise<Uint8Array | undefined> {
    const file = await this.#transact<File | undefined>("readonly", (files) => files.get(name));
    return file && new Uint8Array(await file.arrayBuffer());
  }

  /** Writes a file, which appears whole or not at all. */
  async write(name: string, bytes: Uint8Array<ArrayBuffer>): Promise<void> {
    // A File stays on disk until it is read, so listing sizes loads nothing.
    await this.#transact("readwrite", (files) => files.put(new File([bytes], name), name));
  }

  /** The name and size of each file in a folder. */
  async list(folder: string): Promise<[string, number][]> {
    const inside = IDBKeyRange.bound(`${folder}/`, `${folder}/\uffff`);
    const all = await this.#transact<File[]>("readonly", (files) => files.getAll(inside));
    return all.map((file) => [file.name.slice(folder.length + 1), file.size]);
  }

  /** Removes a file, if it is there. */
  async remove(name: string): Promise<void> {
    await this.#transact("readwrite", (files) => files.delete(name));
  }

  /** Makes one request in a transaction of its own, and gives its result once that has been committed. */
  async #transact<T>(mode: IDBTransactionMode, work: (files: IDBObjectStore) => IDBRequest): Promise<T> {
    this.#database ??= new Promise((resolve, reject) => {
      const opening = indexedDB.open(DATABASE, DATABASE_VERSION);
      opening.onupgradeneeded = () => opening.result.createObjectStore(FILES);
      opening.onsuccess = () => resolve(opening.result);
      opening.onerror = () => reject(opening.error);
    });
    const transaction = (await this.#database).transaction(FILES, mode);
    const request = work(transaction.objectStore(FILES));
    return new Promise((resolve, reject) => {
      transaction.oncomplete = () => resolve(request.result as T);
      transaction.onabort = () => reject(transaction.error ?? new Error("the storage refused"));
    });
  }
}
