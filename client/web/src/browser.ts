/** What the Rust client borrows from the browser: downloads, and files kept in IndexedDB. */

const FILES = "files";

interface Body {
  status: number;
  next(): Promise<Uint8Array | undefined>;
  cancel(): void;
}

export class Browser {
  #database: Promise<IDBDatabase> | undefined;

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

  async read(name: string): Promise<Uint8Array | undefined> {
    const file = await this.#transact<File | undefined>("readonly", (files) => files.get(name));
    return file && new Uint8Array(await file.arrayBuffer());
  }

  async write(name: string, bytes: Uint8Array<ArrayBuffer>): Promise<void> {
    // A File stays on disk until it is read, so listing sizes loads nothing.
    await this.#transact("readwrite", (files) => files.put(new File([bytes], name), name));
  }

  async list(folder: string): Promise<[string, number][]> {
    const inside = IDBKeyRange.bound(`${folder}/`, `${folder}/\uffff`);
    const all = await this.#transact<File[]>("readonly", (files) => files.getAll(inside));
    return all.map((file) => [file.name.slice(folder.length + 1), file.size]);
  }

  async remove(name: string): Promise<void> {
    await this.#transact("readwrite", (files) => files.delete(name));
  }

  async #transact<T>(mode: IDBTransactionMode, work: (files: IDBObjectStore) => IDBRequest): Promise<T> {
    this.#database ??= new Promise((resolve, reject) => {
      const opening = indexedDB.open("sotto", 1);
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
